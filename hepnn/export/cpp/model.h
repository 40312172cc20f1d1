// ---- The networks, in ONNX Runtime.

class Rows;

struct Tensor {
  const char* name;
  bool is_double;
  int height, width;  // of one row. The height is 0 for a vector, and -1 for any number of particles
};

struct Output {
  const char* name;
  bool is_index;
  float unselected() const { return is_index ? -1 : float(missing); }
};

// All that differs between runs.
struct Analysis {
  Sources sources;
  std::vector<Tensor> tensors;
  std::vector<Output> outputs;
  int network_outputs, folds;
  double test_share;
  const char *digest_key, *digest;
  Key (*key)(const Event&);
  void (*evaluate)(const Event&, Rows&);
  void (*finish)(Rows&, float*);

  // A hold-out has one network, and its training events have fold -1.
  int fold(const Event& event) const {
    const Key own = key(event);
    return folds > 1 ? int(own % Key(folds)) : double(own >> 11) * 0x1p-53 >= test_share && test_share > 0 ? -1 : 0;
  }
};

// One entry of the ntuple or, with `each`, one particle's part of it.
struct Scores {
  bool selected;
  int fold;
  std::vector<float> values;
  const std::vector<Output>* outputs;

  float operator[](std::string_view name) const {
    for (std::size_t i = 0; i < values.size(); ++i)
      if (name == (*outputs)[i].name) return values[i];
    refuse("the run has no output '" + std::string(name) + "'");
  }
};

// Takes the inputs of one event's rows, one row after another, and scores them.
class Rows {
public:
  std::vector<std::vector<double>> inputs;
  std::vector<int> sources;  // for `assign`: where the particles are in their collection
  std::vector<Scores> scores;
  const int fold;

  Rows(const Analysis& analysis, Ort::Session& session, int own_fold)
      : inputs(analysis.tensors.size()), fold(own_fold), analysis_(analysis), session_(session) {}

  void expect(int rows) {
    Scores none{false, fold, {}, &analysis_.outputs};
    for (const Output& output : analysis_.outputs) none.values.push_back(output.unselected());
    scores.assign(rows, none);
  }

  void put(int tensor, double value, const char* name) {
    if (std::fabs(value) > std::numeric_limits<float>::max()) refuse("the input '" + std::string(name) + "' is infinite");
    if (inputs[tensor].empty()) inputs[tensor].reserve(128);
    inputs[tensor].push_back(value);
  }

  void score(int row) {
    scores.at(row).selected = true;
    analysis_.finish(*this, scores[row].values.data());
    for (auto& values : inputs) values.clear();
  }

  void run(float* out) {
    static const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    std::vector<std::vector<float>> singles(inputs.size());
    std::vector<Ort::Value> tensors;
    std::vector<const char*> names;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& tensor = analysis_.tensors[i];
      if (inputs[i].empty()) inputs[i].assign(tensor.width, missing);  // an empty list is all padding
      const std::int64_t height = inputs[i].size() / tensor.width, shape[] = {1, tensor.height ? height : tensor.width, tensor.width};
      const auto add = [&](auto& values) {
        tensors.push_back(Ort::Value::CreateTensor(memory, values.data(), values.size(), shape, tensor.height ? 3 : 2));
      };
      if (tensor.is_double) add(inputs[i]);
      else singles[i].assign(inputs[i].begin(), inputs[i].end()), add(singles[i]);
      names.push_back(tensor.name);
    }
    const char* name = "outputs";
    const std::int64_t shape[] = {1, analysis_.network_outputs};
    auto result = Ort::Value::CreateTensor(memory, out, shape[1], shape, 2);
    session_.Run(Ort::RunOptions(nullptr), names.data(), tensors.data(), tensors.size(), &name, &result, 1);
    if (!std::all_of(out, out + shape[1], [](float x) { return std::isfinite(x); }))
      refuse("the network's output isn't finite; look for extreme input values");
  }

private:
  const Analysis& analysis_;
  Ort::Session& session_;
};

// Any number of threads may use one at once. It starts none of its own.
class Networks {
public:
  const Analysis& analysis;

  Networks(const Analysis& described, const std::string& folder) : analysis(described), environment_(ORT_LOGGING_LEVEL_ERROR, "hepnn") {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).DisableCpuMemArena();
    Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(options, "rows", 1));  // spares working out shapes
    for (int fold = 0; fold < analysis.folds; ++fold) {
      const std::string path = folder + "/fold" + std::to_string(fold) + ".onnx";
      const auto& session = sessions_.emplace_back(environment_, path.c_str(), options);
      const auto digest = session.GetModelMetadata().LookupCustomMetadataMapAllocated(analysis.digest_key, Ort::AllocatorWithDefaultOptions());
      if (!digest || digest.get() != analysis.digest + ("/" + std::to_string(fold))) refuse(path + " and this header are from different exports");
    }
  }

  Rows rows(const Event& event) const {
    const int fold = analysis.fold(event);
    Rows scored(analysis, sessions_[std::max(fold, 0)], fold);
    analysis.evaluate(event, scored);
    return scored;
  }

private:
  Ort::Env environment_;
  mutable std::vector<Ort::Session> sessions_;  // their Run is thread-safe, but not const
};

template <const Analysis& (*described)()> struct EventOf : Event {
  EventOf() : Event(described().sources) {}
};

template <const Analysis& (*described)(), bool each> struct ModelOf : Networks {
  static constexpr bool per_particle = each;
  explicit ModelOf(const std::string& folder) : Networks(described(), folder) {}

  // With `each`, a vector that has the scores of every particle of the collection.
  auto score(const EventOf<described>& event) const {
    auto scores = rows(event).scores;
    if constexpr (each) return scores;
    else return std::move(scores[0]);
  }
};
