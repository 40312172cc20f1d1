// ---- RDataFrame.
#ifdef HEPNN_WITH_ROOT

using Packed = std::vector<Integer>;

// ROOT's compiler joins the columns, whatever their types are, into what Branch::unpack reads. Each
// step is a pure function, so that threads and Vary share nothing.
constexpr const char* packing = R"(
#ifndef HEPNN_PACKING_1
#define HEPNN_PACKING_1
#include <TRefArray.h>
namespace hepnn_packing_1 {
template <class T> constexpr int depth() {
  if constexpr (std::is_arithmetic_v<T>) return 0;
  else if constexpr (std::is_same_v<T, TRefArray>) return 1;
  else return 1 + depth<typename T::value_type>();
}
template <class T> void append(std::vector<long double>& out, const T& x) {
  if constexpr (std::is_arithmetic_v<T>) out.push_back(x);
  else if constexpr (std::is_same_v<T, TRefArray>) {
    out.push_back(x.GetEntriesFast());
    for (int i = 0; i < x.GetEntriesFast(); ++i) out.push_back(x.GetUID(i));
  } else {
    out.push_back(x.size());
    for (const typename T::value_type& element : x) append(out, element);
  }
}
template <class... T> std::vector<long double> hepnn_joined(const std::vector<long double>& before, const T&... x) {
  std::vector<long double> out;
  out.reserve(before.size() + 8 * sizeof...(x));
  out.assign(before.begin(), before.end());
  ((out.push_back(depth<T>()), append(out, x)), ...);
  return out;
}
}
#endif)";

// RDataFrame hides a column with such a name from Snapshot and Display.
inline std::string hidden_column(const Analysis& analysis) {
  static std::atomic<int> count{0};
  return "rdfhepnn_" + std::string(analysis.digest) + "_" + std::to_string(count++) + "_";
}

// A frame knows only its first file's columns, and a later file may have what that one lacks.
inline bool has_one_file([[maybe_unused]] ROOT::RDF::RNode& frame) {
#if ROOT_VERSION_CODE >= ROOT_VERSION(6, 32, 0)
  return frame.GetNFiles() <= 1;
#else
  return false;
#endif
}

// Empty if the frame lacks the branch, and its default applies.
inline std::string column_for(const Source& source, ROOT::RDF::RNode& frame) {
  for (const char* name : source.spellings)
    if (frame.HasColumn(name)) return name;
  std::string found, names;
  for (const char* name : source.renamed) {
    if (!frame.HasColumn(name)) continue;
    if (!found.empty()) refuse("both '" + found + "' and '" + name + "' are renamed to " + source.text() + ". Define that as one of them");
    found = name;
  }
  if (!found.empty() || (source.fallback && has_one_file(frame))) return found;
  for (const auto& own : {source.spellings, source.renamed})
    for (const char* name : own) names += (names.empty() ? "" : " or ") + std::string(name);
  const std::string hint = source.fallback ? " as its default, or use DefaultValueFor if only some files lack it" : "";
  refuse("the frame has no column for " + source.text() + ". Define " + names + hint);
}

struct Entry {
  int fold = 0;
  std::vector<Scores> scores;
};

template <bool each, class F> ROOT::RDF::RNode define_output(ROOT::RDF::RNode frame, const std::string& name, const std::string& entry, F value) {
  if constexpr (each) {
    const auto all = [value](const Entry& own) {
      ROOT::RVec<decltype(value(own.scores[0]))> values;
      for (const Scores& scores : own.scores) values.push_back(value(scores));
      return values;
    };
    return frame.Define(name, all, {entry});
  } else
    return frame.Define(name, [value](const Entry& own) { return value(own.scores[0]); }, {entry});
}

template <class Model> ROOT::RDF::RNode define(ROOT::RDF::RNode frame, std::shared_ptr<const Model> model, const std::string& prefix) {
  const Analysis& analysis = model->analysis;
  std::vector<std::string> added{"selected", "fold"}, columns;
  for (const Output& output : analysis.outputs) added.push_back(output.name);
  for (const std::string& name : added)
    if (frame.HasColumn(prefix + name)) refuse("the frame has a column '" + prefix + name + "' already. Give define a prefix as its third argument");

  // The code that ROOT compiles holds only aliases, and no name from a file.
  std::vector<int> given;
  for (std::size_t i = 0; i < analysis.sources.all.size(); ++i) {
    const std::string column = column_for(analysis.sources.all[i], frame);
    if (column.empty()) continue;
    if (const std::string type = frame.GetColumnType(column); type.find("RVec<array<") != type.npos || type.find("RVec<std::array<") != type.npos)
      refuse("RDataFrame can't read '" + column + "', a list of fixed arrays. Store it as a vector of vectors");
    frame = frame.Alias(columns.emplace_back(hidden_column(analysis)), column);
    given.push_back(int(i));
  }
  gInterpreter->Declare(packing);
  std::string packed = "{}";
  for (std::size_t start = 0; start < columns.size() || start == 0; start += 64) {
    std::string call = "hepnn_packing_1::hepnn_joined(" + packed;
    for (std::size_t i = start; i < std::min(start + 64, columns.size()); ++i) call += ", " + columns[i];
    frame = frame.Define(packed = hidden_column(analysis), call + ")");
  }

  const std::string entry = hidden_column(analysis);
  const auto score = [model, given](const Packed& values) {
    Event event(model->analysis.sources);
    const Integer* next = values.data();
    for (const int place : given) event.branches[place].unpack(next);
    Rows rows = model->rows(event);
    return Entry{rows.fold, std::move(rows.scores)};
  };
  frame = frame.Define(entry, score, {packed});
  constexpr bool each = Model::per_particle;
  for (std::size_t i = 0; i < analysis.outputs.size(); ++i) {
    const std::string name = prefix + analysis.outputs[i].name;
    if (analysis.outputs[i].is_index) frame = define_output<each>(frame, name, entry, [i](const Scores& own) { return int(own.values[i]); });
    else frame = define_output<each>(frame, name, entry, [i](const Scores& own) { return own.values[i]; });
  }
  frame = define_output<each>(frame, prefix + "selected", entry, [](const Scores& own) { return own.selected; });
  return frame.Define(prefix + "fold", [](const Entry& own) { return own.fold; }, {entry});
}

#endif
