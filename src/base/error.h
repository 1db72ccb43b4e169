#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace laptime {

// A failure whose message is one line for the user, with the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t { kInvalid, kNotFound, kExists, kSystem };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

inline Error invalid(const std::string& message) { return {Error::Kind::kInvalid, message}; }

std::string describe_errno(int number);

}  // namespace laptime
