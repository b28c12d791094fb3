// Passes the C++ library's objects to torch and back. Each op returns what it saw, as text.
#include <c10/core/Device.h>
#include <c10/util/Exception.h>
#include <torch/library.h>

#include <charconv>
#include <filesystem>
#include <future>
#include <iomanip>
#include <iostream>
#include <locale>
#include <memory_resource>
#include <random>
#include <regex>
#include <sstream>

namespace {

struct Commas : std::numpunct<char> {
  char do_thousands_sep() const override { return ','; }
  std::string do_grouping() const override { return "\3"; }
};

std::string throws(std::string kind) {
  TORCH_CHECK(kind != "torch", "checked ", 1.5, " ", 42);
  if (kind == "library") return kind.substr(100);  // thrown inside libstdc++
  if (kind == "new") return std::to_string(std::filesystem::file_size("/no/such/file"));
  throw std::invalid_argument("our own " + kind);
}

std::string catches(std::string device) {
  try {
    // Thrown by libc10, on another thread, and carried here in an exception_ptr.
    return std::async(std::launch::async, [&] { return c10::Device(device).str(); }).get();
  } catch (const c10::Error& error) {
    return std::string("caught ") + error.what_without_backtrace();
  }
}

std::string grows(std::string text) {
  text.replace(1, 2, text);  // overlapping, which needs a function that gcc 13 added
  return text + c10::Device("cuda:3").str();
}

std::string streams(std::string input) {
  std::istringstream in(input);
  double real;
  long whole;
  in >> real >> whole;
  std::ostringstream out;
  out.imbue(std::locale(std::locale::classic(), new Commas));
  // libtorch formats this number, with our stream and our facet.
  out << whole << ' ' << c10::IValue(int64_t{whole}) << ' ' << std::setprecision(3) << real;
  return std::move(out).str();
}

std::string locales(std::string) {
  std::locale before = std::locale::global(std::locale(std::locale::classic(), new Commas));
  std::string seen(1, std::use_facet<std::numpunct<char>>(std::locale()).thousands_sep());
  seen += std::has_facet<std::num_put<char>>(std::locale()) ? " has " : " lacks ";
  try {
    c10::detail::torchCheckFail("f", "file", 1234567, "");  // makes a stream of its own
  } catch (const c10::Error& error) {
    std::cmatch line;
    std::regex_search(error.what(), line, std::regex("file:([0-9,]+)"));
    seen += line[1];
  }
  std::locale::global(before);
  return seen;
}

std::string prints(std::string text) {
  std::ostringstream captured;
  auto* before = std::cerr.rdbuf(captured.rdbuf());
  c10::WarningHandler().process(c10::Warning(c10::UserWarning(), {"f", "file", 1}, text, false));
  std::cerr.rdbuf(before);
  std::cout << text << ' ' << 2.5 << std::endl;
  return captured.str();
}

std::string recent(std::string path) {
  char digits[32];
  std::pmr::string text(digits, std::to_chars(digits, digits + 32, 0.1).ptr);
  std::random_device{}();
  return text.c_str() + std::filesystem::path(path).lexically_normal().string();
}

}  // namespace

TORCH_LIBRARY(crossing, m) {
  m.def("throws", throws);
  m.def("catches", catches);
  m.def("grows", grows);
  m.def("streams", streams);
  m.def("locales", locales);
  m.def("prints", prints);
  m.def("recent", recent);
}
