// Keeps libtpu out of the program that includes this.

#pragma once

#include <dlfcn.h>

#include <cstring>
#include <string_view>

// One of libtensorflow_cc's static initialisers calls dlopen on libtpu before
// main(), and no environment variable turns that call off. This definition
// takes precedence over libc's and lets only TensorFlow's own libraries
// through, so libtpu is never searched for, even where it is installed.
extern "C" void* dlopen(const char* path, int flags) noexcept {
  if (path != nullptr) {
    const char* slash = std::strrchr(path, '/');
    const std::string_view name = slash != nullptr ? slash + 1 : path;
    if (name.rfind("libtensorflow_", 0) != 0) return nullptr;
  }
  using Dlopen = void* (*)(const char*, int);
  return reinterpret_cast<Dlopen>(dlsym(RTLD_NEXT, "dlopen"))(path, flags);
}
