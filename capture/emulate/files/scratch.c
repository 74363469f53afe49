// Keeps the program's changes in a scratch folder, which mirrors the file system from its root.
//
// A file or folder there with the sticky bit is a placeholder: it stands for the real one. Before an entry of a folder is
// first changed, the folder is filled with a placeholder for each real entry. From then on the scratch folder alone says
// what the folder holds, so a listing needs no merging and a deletion needs no record.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"

static const char *scratch, *writable; // the second has a folder on each line
static size_t scratch_length;

// A program may change its environment later.
__attribute__((constructor)) static void read_settings(void) {
  if (scratch || !getenv("ALLOCSIM_SCRATCH") || !getenv("ALLOCSIM_WRITABLE")) return;
  writable = strdup(getenv("ALLOCSIM_WRITABLE"));
  scratch_length = strlen(getenv("ALLOCSIM_SCRATCH"));
  scratch = strdup(getenv("ALLOCSIM_SCRATCH"));
}

static bool lies_in(const char *path, const char *folder, size_t length) {
  return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}

static bool is_writable(const char *path) {
  for (const char *folder = writable, *end; (end = strstr(folder, "//")); folder = end + 2) {
    if (lies_in(path, folder, end - folder)) return true;
  }
  return false;
}

char *as_seen(char *path) {
  if (!path || !scratch || !lies_in(path, scratch, scratch_length)) return path;
  return path[scratch_length] ? memmove(path, path + scratch_length, strlen(path + scratch_length) + 1) : strcpy(path, "/");
}

// Here and below, the root is the empty path. A path that is too long becomes one that no call accepts.
static char *join(char joined[PATH_MAX], const char *first, const char *separator, const char *second) {
  if (snprintf(joined, PATH_MAX, "%s%s%s", first, separator, second) >= PATH_MAX) joined[0] = 0;
  return joined;
}

#define MIRROR(path) join((char[PATH_MAX]){0}, scratch, "", path)

static bool is_placeholder(const char *mirrored, struct stat *status) { return !lstat(mirrored, status) && status->st_mode & S_ISVTX; }

// The nearest thing in the scratch folder, at or above the path, decides.
static bool is_in_scratch(const char *path) {
  if (is_writable(path)) return false;
  char *mirrored = MIRROR(path);
  bool is_changed = false;
  struct stat status;
  for (char *end = mirrored + scratch_length;; end = strchrnul(end + 1, '/')) {
    char separator = *end;
    *end = 0;
    if (lstat(mirrored, &status)) return is_changed;
    is_changed = !(status.st_mode & S_ISVTX);
    if (!(*end = separator)) return is_changed;
  }
}

static char *locate(char actual[PATH_MAX], const char *path) {
  return join(actual, is_in_scratch(path) ? scratch : "", "", path[0] ? path : "/");
}

// Makes a path absolute and follows its links, as the kernel would if the changes were real.
static bool resolve(int folder, const char *given, bool follows_link, char path[PATH_MAX]) {
  enum { MAX_LINKS = 40 };
  char rest[PATH_MAX], other[PATH_MAX];
  memset(path, 0, PATH_MAX);
  snprintf(other, sizeof other, "/proc/self/fd/%d", folder);
  if (given[0] != '/' && (folder == AT_FDCWD ? !getcwd(path, PATH_MAX) : readlink(other, path, PATH_MAX - 1) < 0)) return false;
  if (!strcmp(as_seen(path), "/")) path[0] = 0;
  int links = 0;
  for (char *left = join(rest, given, "", ""), *name; (name = strsep(&left, "/"));) {
    size_t parent = strlen(path);
    if (!strcmp(name, "..") && parent) *strrchr(path, '/') = 0;
    if (!name[0] || !strcmp(name, ".") || !strcmp(name, "..")) continue;
    strcpy(path, join(other, path, "/", name));
    // The links in /proc do not lead where they say.
    if ((!left && !follows_link) || lies_in(path, "/proc", 5)) continue;
    char target[PATH_MAX] = "";
    if (readlink(locate(other, path), target, sizeof target - 1) < 0) continue;
    if (++links > MAX_LINKS) return false;
    path[target[0] == '/' ? 0 : parent] = 0;
    left = strcpy(rest, join(other, target, left ? "/" : "", left ? left : ""));
  }
  return true;
}

static void make_placeholder(const char *path, const struct dirent *entry) {
  char target[PATH_MAX] = "", *mirrored = MIRROR(path);
  struct stat status;
  int type = entry->d_type == DT_UNKNOWN && !lstat(path, &status) ? (int)IFTODT(status.st_mode) : entry->d_type;
  if (type == DT_DIR) mkdir(mirrored, 0700 | S_ISVTX);
  else if (type != DT_LNK) close(open(mirrored, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600 | S_ISVTX));
  else if (readlink(path, target, sizeof target - 1) > 0 && symlink(target, mirrored)) return;
}

static void each_entry(const char *listed, const char *folder, void (*visit)(const char *path, const struct dirent *entry)) {
  char path[PATH_MAX];
  DIR *entries = opendir(listed);
  for (struct dirent *entry; entries && (entry = readdir(entries));) {
    if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..")) visit(join(path, folder, "/", entry->d_name), entry);
  }
  if (entries) closedir(entries);
}

static void fill(const char *folder) {
  char listed[PATH_MAX], *mirrored = MIRROR(folder);
  struct stat status;
  if (is_in_scratch(folder) || stat(join(listed, folder, "/", ""), &status)) return;
  for (char *end = mirrored + scratch_length; *end; end = strchrnul(end + 1, '/')) {
    *end = 0;
    mkdir(mirrored, 0700 | S_ISVTX);
    *end = '/';
  }
  mkdir(mirrored, 0700 | S_ISVTX);
  each_entry(listed, folder, make_placeholder);
  chmod(mirrored, 0700);
}

// Puts the real content in place of a placeholder, and of all those below it.
static void copy_in(const char *path, const struct dirent *unused) {
  char *mirrored = MIRROR(path);
  struct stat status;
  if (lstat(mirrored, &status)) return;
  if (S_ISDIR(status.st_mode)) {
    fill(path);
    each_entry(mirrored, path, copy_in);
  } else if (status.st_mode & S_ISVTX) {
    int from = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), to = open(mirrored, O_WRONLY | O_CLOEXEC);
    while (sendfile(to, from, NULL, 1 << 30) > 0) continue;
    fchmod(to, fstat(from, &status) ? 0600 : status.st_mode & 0777);
    close(from), close(to);
  }
}

// The ranks of a job may write to one folder at once, hence the lock.
static void prepare_change(const char *path, enum intent intent) {
  char parent[PATH_MAX], *mirrored = MIRROR(path);
  struct stat status;
  mkdir(scratch, 0700 | S_ISVTX);
  int lock = open(scratch, O_RDONLY | O_CLOEXEC);
  flock(lock, LOCK_EX);
  *strrchr(strcpy(parent, path), '/') = 0;
  fill(parent);
  if (intent == MODIFY) copy_in(path, NULL);
  else if (is_placeholder(mirrored, &status) && S_ISDIR(status.st_mode)) fill(path); // so that it is not taken to be empty
  else if (intent == REPLACE && is_placeholder(mirrored, &status)) chmod(mirrored, 0600);
  flock(lock, LOCK_UN);
  close(lock);
}

// Pipes and devices hold nothing to protect.
static bool changes_nothing(const char *actual, enum intent intent) {
  struct stat status;
  if (intent == READ || lstat(actual, &status)) return intent == READ || intent == REMOVE;
  return intent == CREATE || S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode);
}

bool redirect(int folder, const char *given, enum intent intent, bool follows_link, char actual[PATH_MAX]) {
  read_settings(); // another library's constructor may come before ours
  if (!scratch || !given || !given[0]) return false;
  char path[PATH_MAX];
  int error = errno;
  bool is_untouched = intent == READ && access(scratch, F_OK);
  bool is_resolved = !is_untouched && resolve(folder, given, follows_link, path);
  if (is_resolved && !changes_nothing(locate(actual, path), intent) && path[0] && !is_writable(path)) {
    prepare_change(path, intent);
    join(actual, scratch, "", path);
  }
  errno = error;
  return is_resolved;
}
