// Recursive descent over the grammar in the rustc book's "v0 Symbol Format". It spells only what is asked for, and
// follows a back reference only then.
#include "store/rust_symbols.h"

#include <utility>

namespace laptime::inline store {
namespace {

// NOLINTBEGIN(misc-no-recursion): its depth is bounded
class RustParser {
 public:
  explicit RustParser(std::string_view text) : text_(text) {}

  bool has_failed() const { return at_ > text_.size(); }

  // Of a path or a type, whose first letters are apart. `only_outermost` leaves the generic arguments unread.
  std::string name(bool spells, bool only_outermost = false) {
    if (depth_ == kDeepest || ++steps_ > kMostSteps) fail();
    if (has_failed()) return "";
    ++depth_;
    std::string found = name_after(next(), spells, only_outermost);
    --depth_;
    return found;
  }

 private:
  static constexpr int kDeepest = 128;
  static constexpr int kMostSteps = 10'000;

  std::string name_after(char tag, bool spells, bool only_outermost) {
    switch (tag) {
      case 'C':
        return std::string(identifier());
      case 'N': {
        next();
        const std::string parent = name(spells);
        const std::string_view own = identifier();
        return own.empty() || parent.empty() ? parent + std::string(own) : parent + "::" + std::string(own);
      }
      case 'M':
      case 'X':
        skip_number('s');
        name(false);
        return tag == 'M' ? name(spells) : implementer(spells);
      case 'Y':
        return implementer(spells);
      case 'I': {
        std::string generic = name(spells);
        if (!only_outermost) skip_arguments();
        return generic;
      }
      case 'B':
        return referred(spells);
      case 'R':
      case 'Q':
      case 'P':
      case 'O':
        skip_number('L');
        return name(spells);
      default:
        skip_type(tag);
        return "";
    }
  }

  // A type and its trait. The trait names a type that has no path, such as a slice.
  std::string implementer(bool spells) {
    const std::string type = name(spells);
    const std::string trait = name(spells && type.empty());
    return type.empty() ? trait : type;
  }

  std::string referred(bool spells) {
    const std::size_t target = number();
    if (!spells || has_failed()) return "";
    const std::size_t after = std::exchange(at_, target);
    std::string found = name(true);
    if (!has_failed()) at_ = after;
    return found;
  }

  void skip_type(char tag) {
    if (tag == 'A' || tag == 'S') {
      name(false);
      if (tag == 'A') skip_constant();
    } else if (tag == 'T') {
      skip_arguments();
    } else if (tag == 'F') {
      skip_number('G');
      take('U');
      if (take('K') && !take('C')) identifier();
      skip_arguments();
      name(false);
    } else if (tag == 'D') {
      skip_number('G');
      while (!take('E') && !has_failed()) {
        if (take('p')) identifier();
        name(false);
      }
      skip_number('L');
    } else if (tag < 'a' || tag > 'z') {
      fail();
    }
  }

  void skip_arguments() {
    while (!take('E') && !has_failed()) {
      if (take('K'))
        skip_constant();
      else if (!skip_number('L'))
        name(false);
    }
  }

  void skip_constant() {
    if (take('p')) return;
    next();
    number();
  }

  std::string_view identifier() {
    skip_number('s');
    take('u');
    std::size_t length = 0;
    if (!take('0')) {
      for (; peek() >= '0' && peek() <= '9' && length < text_.size(); ++at_)
        length = 10 * length + static_cast<std::size_t>(peek() - '0');
    }
    take('_');
    if (has_failed() || length > text_.size() - at_) fail();
    return has_failed() ? "" : text_.substr(std::exchange(at_, at_ + length), length);
  }

  // In base 62, less one, and ended by an underscore.
  std::size_t number() {
    constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (take('_')) return 0;
    std::size_t value = 0;
    while (!take('_') && !has_failed()) value = value * kDigits.size() + kDigits.find(next());
    return value + 1;
  }

  bool skip_number(char tag) {
    const bool is_there = take(tag);
    if (is_there) number();
    return is_there;
  }

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  char next() {
    const char letter = peek();
    if (!has_failed()) ++at_;
    return letter;
  }
  bool take(char letter) { return peek() == letter && next() == letter; }
  void fail() { at_ = text_.size() + 1; }

  std::string_view text_;
  std::size_t at_ = 0;
  int depth_ = 0;
  int steps_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::optional<std::string> rust_function(std::string_view symbol) {
  if (!symbol.starts_with("_R")) return std::nullopt;
  RustParser parser(symbol.substr(2));
  std::string name = parser.name(/*spells=*/true, /*only_outermost=*/true);
  return parser.has_failed() || name.empty() ? std::nullopt : std::optional(std::move(name));
}

}  // namespace laptime::inline store
