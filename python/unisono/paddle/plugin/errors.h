// Paddle reduces a hook's status to one word, so errors travel as exceptions. They must be of its
// own class, since its executor drops the text of any other.

#pragma once

#include <string>

#include "paddle/common/enforce.h"

namespace unisono {

// Python sees a RuntimeError.
[[noreturn]] inline void raise_error(const std::string& message) {
  PADDLE_THROW(common::errors::Unavailable("unisono: %s", message));
}

}  // namespace unisono
