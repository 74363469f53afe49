extern "C" int scenario(const char *name);

int main(int, char **arguments) { return scenario(arguments[1]); }
