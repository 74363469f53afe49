// How a library inside a program reaches allocsim, which listens on Unix sockets.
#pragma once
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// Sends a request to the socket that an environment variable names. Returns the connection, or -1.
static inline int send_to_allocsim(const char *variable, const char *request) {
  struct sockaddr_un address;
  memset(&address, 0, sizeof address);
  address.sun_family = AF_UNIX;
  const char *path = getenv(variable);
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path ? path : "");
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return -1;
  if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 && send(fd, request, strlen(request), MSG_NOSIGNAL) > 0) return fd;
  close(fd);
  return -1;
}

// Sends a request and returns the whole reply, which the caller frees. Returns NULL if allocsim cannot be reached.
static inline char *ask_allocsim(const char *variable, const char *request) {
  enum { MAX_REPLY = 8192 };
  int fd = send_to_allocsim(variable, request);
  if (fd < 0) return NULL;
  char *reply = shutdown(fd, SHUT_WR) == 0 ? (char *)calloc(1, MAX_REPLY) : NULL;
  for (size_t length = 0; reply && length < MAX_REPLY - 1;) {
    ssize_t n = read(fd, reply + length, MAX_REPLY - 1 - length);
    if (n > 0) length += n;
    else if (n == 0 || errno != EINTR) break;
  }
  close(fd);
  return reply;
}
