// ---- An event: a value for each branch that the run reads, and for each argument.

struct Source {
  const char* name;
  int depth;                         // 0 for a number, 1 for a list and 2 for a list of lists
  int width;                         // of the inner lists, if they are equally long; ROOT joins those
  std::vector<const char*> spellings, renamed;  // what a file may call it
  std::optional<double> fallback;
  std::string meaning;               // of an argument

  std::string text() const { return "'" + std::string(name) + (meaning.empty() ? "'" : "', which is " + meaning); }
};

struct Sources {
  std::vector<Source> all;
  std::unordered_map<std::string_view, int> places;

  explicit Sources(std::vector<Source> sources) : all(std::move(sources)) {
    for (std::size_t i = 0; i < all.size(); ++i) places.emplace(all[i].name, int(i));
  }
};

class Branch {
public:
  explicit Branch(const Source& source) : source_(&source), number_(source.fallback.value_or(missing)), set_(source.fallback) {}

  // Copies a number, or any container of numbers or of such containers.
  template <class T> Branch& operator=(const T& value) {
    start(depth_of<T>());
    append(value);
    return finish();
  }
  Branch(const Branch&) = default;
  Branch& operator=(const Branch&) = default;

  // For an array that is longer than its list.
  template <class T> Branch& assign(const T* values, std::size_t size) { return *this = std::vector<T>(values, values + size); }

  // From its depth, and then each list's size before its elements. Moves the pointer past them.
  void unpack(const Integer*& packed) {
    const int depth = int(*packed++);
    start(depth);
    if (depth == 0) number_ = *packed++;
    for (int lists = depth == 2 ? int(*packed++) : depth; lists > 0; --lists) {
      const int size = int(*packed++);
      values_.insert(values_.end(), packed, packed + size);
      packed += size;
      if (depth == 2) ends_.push_back(int(values_.size()));
    }
    finish();
  }

  const Branch& checked() const {
    if (!set_) refuse("the event has no value for " + source_->text());
    return *this;
  }
  int size() const { return int(source_->depth == 2 ? ends_.size() : values_.size()); }
  int size(int i) const { return i < 0 || i >= size() ? 0 : ends_[i] - begin(i); }
  Integer at() const { return number_; }
  Integer at(int i) const { return std::size_t(i) < values_.size() ? values_[i] : missing; }
  Integer at(int i, int j) const { return j < 0 || j >= size(i) ? missing : values_[begin(i) + j]; }

private:
  template <class T> static constexpr int depth_of() {
    if constexpr (std::is_arithmetic_v<T>) return 0;
    else return 1 + depth_of<std::remove_cv_t<std::remove_reference_t<decltype(*std::begin(std::declval<const T&>()))>>>();
  }

  template <class T> void append(const T& value) {
    if constexpr (depth_of<T>() == 0) number_ = number(value);
    else if constexpr (depth_of<T>() == 1)
      for (const auto element : value) values_.push_back(number(element));
    else
      for (const auto& inner : value) append(inner), ends_.push_back(int(values_.size()));
  }

  template <class T> static Integer number(T x) { return std::is_integral_v<T> ? exact(x) : x; }

  void start(int depth) {
    const char* kinds[] = {"one number", "a list", "a list of lists"};
    joined_ = depth == 1 && source_->depth == 2 && source_->width > 0;
    if (depth != source_->depth && !joined_) refuse(std::string("expected ") + kinds[source_->depth] + " for " + source_->text());
    values_.clear(), ends_.clear();
  }

  Branch& finish() {
    if (joined_ && values_.size() % source_->width) refuse("expected lists of " + std::to_string(source_->width) + " for " + source_->text());
    for (int end = source_->width; joined_ && end <= int(values_.size()); end += source_->width) ends_.push_back(end);
    set_ = true;
    return *this;
  }

  int begin(int i) const { return i > 0 ? ends_[i - 1] : 0; }

  const Source* source_;
  Integer number_;
  std::vector<Integer> values_;
  std::vector<int> ends_;
  bool set_, joined_ = false;
};

class Event {
public:
  explicit Event(const Sources& sources) : sources_(&sources), branches(sources.all.begin(), sources.all.end()) {}

  Branch& operator[](std::string_view name) {
    const auto found = sources_->places.find(name);
    if (found == sources_->places.end()) refuse("the run doesn't read '" + std::string(name) + "'");
    return branches[found->second];
  }
  const Branch& operator[](int place) const { return branches[place].checked(); }

  // All that has to be set.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Source& source : sources_->all) all.push_back(source.name);
    return all;
  }

private:
  const Sources* sources_;

public:
  std::vector<Branch> branches;
};
