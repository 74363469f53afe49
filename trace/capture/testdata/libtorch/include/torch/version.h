#define TORCH_VERSION "0.1"
