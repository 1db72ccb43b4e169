#include "analysis/advice/loops.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "base/text.h"

namespace laptime::inline analysis::inline advice {
namespace {

using Statement = PythonSource::Statement;
using TokenSpan = std::span<const std::string_view>;
using Names = std::set<std::string_view>;

constexpr std::string_view kString = "\"";

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || static_cast<unsigned char>(c) > 127;
}

bool is_name(std::string_view token) {
  return is_word_character(token[0]) && std::isdigit(static_cast<unsigned char>(token[0])) == 0;
}

int nesting_of(std::string_view token) {
  if (lists("( [ {", token)) return 1;
  return lists(") ] }", token) ? -1 : 0;
}

std::size_t token_length(std::string_view text) {
  if (is_word_character(text[0]))
    return static_cast<std::size_t>(std::ranges::find_if_not(text, is_word_character) - text.begin());
  if (text[0] == '#') return std::min(text.find('\n'), text.size());
  if (text[0] == '"' || text[0] == '\'') {
    const std::string_view quote = text.substr(0, text.starts_with(R"(""")") || text.starts_with("'''") ? 3 : 1);
    std::size_t end = quote.size();
    while (end < text.size() && !text.substr(end).starts_with(quote)) end += text[end] == '\\' ? 2 : 1;
    return std::min(end + quote.size(), text.size());
  }
  return text.starts_with("\\\n") || lists("== != <= >= += -= *= /= %= |= &= ^= @= := << >>", text.substr(0, 2))
             ? std::min<std::size_t>(2, text.size())
             : 1;
}

// The first of `words` outside all brackets, or the number of tokens.
std::size_t find_outside(TokenSpan tokens, std::string_view words) {
  int depth = 0;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (depth == 0 && lists(words, tokens[index])) return index;
    depth += nesting_of(tokens[index]);
  }
  return tokens.size();
}

// The name before `.append(` and its like, or before `[…] =`. The number of tokens if there is none.
std::size_t container_in(TokenSpan tokens) {
  for (std::size_t index = 0; index + 2 < tokens.size(); ++index) {
    if (tokens[index + 1] == "." && lists("append extend add update appendleft", tokens[index + 2])) return index;
  }
  const std::size_t sign = find_outside(tokens, "=");
  const std::size_t bracket = find_outside(tokens, "[");
  return bracket > 0 && bracket < sign && sign < tokens.size() ? bracket - 1 : tokens.size();
}

bool reads_container(TokenSpan tokens, std::string_view name) {
  const std::size_t filled = container_in(tokens);
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const bool is_counted = index >= 2 && tokens[index - 2] == "len";
    const bool is_replaced = index + 1 < tokens.size() && tokens[index + 1] == "=";
    if (tokens[index] == name && index != filled && !is_counted && !is_replaced) return true;
  }
  return false;
}

bool has_token(TokenSpan tokens, std::string_view words) {
  return std::ranges::any_of(tokens, [&](std::string_view token) { return lists(words, token); });
}

// Without attributes, keywords of calls, and those of which only the size is asked.
Names variables_in(TokenSpan tokens) {
  Names names;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const bool is_keyword = index + 1 < tokens.size() && tokens[index + 1] == "=";
    const bool is_sized =
        (index >= 2 && tokens[index - 2] == "len") ||
        (index + 2 < tokens.size() && tokens[index + 1] == "." && lists("shape size", tokens[index + 2]));
    if (is_name(tokens[index]) && !is_sized && !is_keyword && (index == 0 || tokens[index - 1] != "."))
      names.insert(tokens[index]);
  }
  return names;
}

// Moves the names between each `for` and its `in` to `targets`, and gives what is left.
Tokens take_targets(TokenSpan tokens, Names& targets) {
  Tokens rest;
  bool is_target = false;
  for (const std::string_view token : tokens) {
    if (token == "for" || (is_target && token == "in")) {
      is_target = token == "for";
      rest.emplace_back(",");
    } else if (!is_target) {
      rest.push_back(token);
    } else if (is_name(token)) {
      targets.insert(token);
    }
  }
  return rest;
}

bool has_only_arithmetic_calls(TokenSpan tokens) {
  for (std::size_t open = 1; open < tokens.size(); ++open) {
    const std::string_view called = tokens[open - 1];
    if (tokens[open] != "(" || !is_name(called) || lists("if elif else and or not in return", called)) continue;
    std::size_t root = open - 1;
    while (root >= 2 && tokens[root - 1] == ".") root -= 2;
    const bool is_known =
        root == open - 1 ? lists("abs min max sum len int float round range zip enumerate sqrt exp log sin cos", called)
                         : lists("math np numpy random", tokens[root]) || called == "append";
    if (!is_known) return false;
  }
  return true;
}

// Follows the variables through one pass of a loop.
class DataFlow {
 public:
  void add(TokenSpan statement) {
    leaves_ |= has_token(statement, "while break return yield await :=");
    const Tokens tokens = take_targets(statement, defined_);
    const TokenSpan all(tokens);
    const std::size_t sign = find_outside(all, "= += -= *= /= %= |= &= ^= @=");
    if (sign > 0 && sign < all.size()) {
      assign(all.first(sign), all[sign], all.subspan(sign + 1));
    } else if (all.size() > 3 && all[1] == "." && lists("append extend", all[2])) {
      changed_.insert(all[0]);
      read(all.subspan(3));
    } else {
      read(all);
    }
  }

  bool is_independent() const {
    return !leaves_ &&
           std::ranges::none_of(read_early_, [&](std::string_view name) { return changed_.contains(name); });
  }

 private:
  void read(TokenSpan tokens) {
    for (const std::string_view name : variables_in(tokens)) {
      if (!defined_.contains(name)) read_early_.insert(name);
    }
  }

  void assign(TokenSpan left, std::string_view sign, TokenSpan right) {
    const bool is_element = has_token(left, "[");
    // An element may be worked out from itself, if each pass has its own.
    const bool is_own = is_element && std::ranges::any_of(left, [&](auto name) { return defined_.contains(name); });
    for (auto same = std::ranges::search(right, left); is_own && !same.empty();
         same = std::ranges::search(right, left)) {
      read({right.begin(), same.begin()});
      right = {same.end(), right.end()};
    }
    read(right);
    if (!lists("= += -=", sign)) read(left);
    if (is_element || has_token(left, ".") || sign != "=") {
      changed_.insert(left[0]);
      read(left.subspan(1));
      return;
    }
    for (const std::string_view name : variables_in(left)) {
      changed_.insert(name);
      defined_.insert(name);
    }
  }

  Names defined_;
  Names changed_;
  Names read_early_;
  bool leaves_ = false;
};

// What is inside the brackets around the first `for`, unless that begins the statement.
std::optional<TokenSpan> comprehension_in(TokenSpan tokens) {
  const auto word = std::ranges::find(tokens.subspan(1), "for");
  if (word == tokens.end()) return std::nullopt;
  auto from = word;
  for (int depth = 0; from != tokens.begin(); --from) {
    depth += nesting_of(*std::prev(from));
    if (depth > 0) break;
  }
  auto to = word;
  for (int depth = 0; to != tokens.end(); ++to) {
    depth += nesting_of(*to);
    if (depth < 0) break;
  }
  return TokenSpan(from, to);
}

// `loop` is a comprehension, or a loop's head and the statements of its body.
void add_loop(const std::vector<TokenSpan>& loop, bool is_comprehension, LoopFacts& facts) {
  DataFlow flow;
  for (const TokenSpan statement : loop) flow.add(statement);
  facts.is_independent = facts.is_independent && flow.is_independent();
  if (std::exchange(facts.is_in_loop, true)) return;
  Names targets;
  Tokens all;
  for (const TokenSpan statement : loop) {
    std::ranges::copy(take_targets(statement, targets), std::back_inserter(all));
    all.emplace_back(",");
  }
  facts.is_comprehension = is_comprehension;
  facts.uses_items =
      std::ranges::any_of(variables_in(all), [&](std::string_view name) { return targets.contains(name); });
  facts.walks_rows = has_token(loop.front(), "iterrows itertuples");
  // A plus alone may join texts or lists.
  const bool has_numbers = has_token(all, "- * / % -= *= /= abs math np numpy") ||
                           (has_token(all, "+ +=") && has_token(loop.front(), "range"));
  facts.only_computes = has_numbers && !has_token(all, "\" { in is << >> ^ & | @") && has_only_arithmetic_calls(all);
}

}  // namespace

PythonSource::PythonSource(std::string_view source) {
  Statement statement;
  std::int64_t line = 1;
  int depth = 0;
  while (!source.empty()) {
    const std::string_view token = source.substr(0, token_length(source));
    source.remove_prefix(token.size());
    if (token == "\n" && depth <= 0) {
      add(std::exchange(statement, {}));
      depth = 0;
    } else if (is_space(token[0])) {
      statement.indent += statement.tokens.empty() ? 1 : 0;
    } else if (token[0] != '#' && token[0] != '\\') {
      if (statement.tokens.empty()) statement.first_line = line;
      statement.tokens.push_back(token[0] == '"' || token[0] == '\'' ? kString : token);
      statement.last_line = line;
      depth += nesting_of(token);
    }
    line += std::ranges::count(token, '\n');
  }
  add(std::move(statement));
}

void PythonSource::add(Statement statement) {
  if (statement.tokens.empty()) return;
  const std::size_t colon = find_outside(statement.tokens, ":");
  const bool has_body =
      lists("for while if elif else with def", statement.tokens[0]) && colon + 1 < statement.tokens.size();
  statements_.push_back(statement);
  if (!has_body) return;
  statements_.back().tokens.resize(colon + 1);
  statement.tokens.erase(statement.tokens.begin(), statement.tokens.begin() + static_cast<std::ptrdiff_t>(colon) + 1);
  ++statement.indent;
  statements_.push_back(std::move(statement));
}

std::size_t PythonSource::index_at(std::int64_t line) const {
  const auto after = std::ranges::upper_bound(statements_, line, {}, &Statement::first_line);
  const bool spans_it = after != statements_.begin() && std::prev(after)->last_line >= line;
  return spans_it ? static_cast<std::size_t>(after - statements_.begin()) - 1 : statements_.size();
}

LoopFacts PythonSource::loops_around(std::int64_t line) const {
  const std::size_t own = index_at(line);
  if (own == statements_.size()) return {.is_independent = false};
  LoopFacts facts{.is_known = true};
  if (const auto inside = comprehension_in(statements_[own].tokens)) add_loop({*inside}, true, facts);
  std::size_t indent = statements_[own].indent + 1;
  for (std::size_t index = own + 1; index-- > 0;) {
    const Statement& head = statements_[index];
    if (head.indent >= indent) continue;
    indent = head.indent;
    const std::string_view word = head.tokens[head.tokens[0] == "async" && head.tokens.size() > 1 ? 1 : 0];
    if (lists("def class", word)) break;
    if (!lists("for while", word)) continue;
    std::vector<TokenSpan> loop{head.tokens};
    for (std::size_t next = index + 1; next < statements_.size() && statements_[next].indent > indent; ++next)
      loop.emplace_back(statements_[next].tokens);
    add_loop(loop, false, facts);
  }
  return facts;
}

Keeping PythonSource::keeping_of(std::int64_t line) const {
  const std::size_t own = index_at(line);
  if (own == statements_.size()) return Keeping::kUnknown;
  const Tokens& made = statements_[own].tokens;
  const std::string_view result = made.size() > 2 && made[1] == "=" ? made[0] : "";
  for (std::size_t index = own; index < statements_.size() && statements_[index].indent >= statements_[own].indent;
       ++index) {
    const Tokens& tokens = statements_[index].tokens;
    const std::size_t container = container_in(tokens);
    if (container == tokens.size()) continue;
    if (index > own) {
      const auto use = std::ranges::find(tokens, result);
      if (use == tokens.end()) continue;
      const bool is_sliced =
          std::next(use) != tokens.end() && *std::next(use) == "[" && std::ranges::count(tokens, result) == 1;
      if (is_sliced) return Keeping::kOnlyASlice;
    }
    const auto reads_it = [&](const Statement& later) { return reads_container(later.tokens, tokens[container]); };
    return std::ranges::any_of(std::span(statements_).subspan(index + 1), reads_it) ? Keeping::kReadLater
                                                                                    : Keeping::kUnknown;
  }
  return Keeping::kUnknown;
}

bool PythonSource::calls_only_arithmetic(std::int64_t line) const {
  const std::size_t own = index_at(line);
  if (own == statements_.size()) return false;
  const Tokens& tokens = statements_[own].tokens;
  const auto lambda = std::ranges::find(tokens, "lambda");
  const TokenSpan code(lambda != tokens.end() ? lambda : tokens.begin(), tokens.end());
  return !has_token(code, "in") && has_only_arithmetic_calls(code);
}

}  // namespace laptime::inline analysis::inline advice
