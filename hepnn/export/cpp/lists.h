// ---- Lists. One is a size and a function of an index. The index -1 stands for no element.

inline int same_size(int a, int b) {
  if (a != b) refuse("lists of " + std::to_string(a) + " and " + std::to_string(b) + " elements have to be equally long");
  return a;
}

template <class T> int place(T index, int size) {
  if (!(index >= 0 && index < size)) return -1;
  if (index != int(index)) refuse("an index must be a whole number");
  return int(index);
}

inline int slice_limit(int limit, int size) { return std::clamp(limit < 0 ? size + limit : limit, 0, size); }
template <class T, class... Items> auto array_of(Items... items) { return std::array<T, sizeof...(items)>{T(items)...}; }
template <class T, std::size_t size> T item(const std::array<T, size>& items, int i) { return std::size_t(i) < size ? items[i] : missing; }

struct Indices {
  std::vector<int> places;
  int size() const { return int(places.size()); }
  int operator[](int i) const { return std::size_t(i) < places.size() ? places[i] : -1; }
  Indices first(int most) const { return {{places.begin(), places.begin() + std::min(size(), most)}}; }
};

// Several lists, one after another.
struct Joined {
  std::vector<int> ends;
  explicit Joined(std::initializer_list<int> sizes) : ends(sizes) { std::partial_sum(ends.begin(), ends.end(), ends.begin()); }
  int size() const { return ends.back(); }
  int part(int i) const { return i < 0 || i >= size() ? -1 : int(std::upper_bound(ends.begin(), ends.end(), i) - ends.begin()); }
  int place(int i) const { return part(i) > 0 ? i - ends[part(i) - 1] : i; }
};

// Every i < j of one list, or every element of one list with every one of another.
struct Pairs {
  Indices first, second;
  explicit Pairs(int size, int other = -1) {
    for (int i = 0; i < size; ++i)
      for (int j = other < 0 ? i + 1 : 0; j < (other < 0 ? size : other); ++j) first.places.push_back(i), second.places.push_back(j);
  }
};

template <class F> void for_each(int size, F body) {
  for (int i = 0; i < size; ++i) body(i);
}

template <class T, class F, class Combine> T fold(int size, F value, T result, Combine combine) {
  for (int i = 0; i < size; ++i) result = combine(result, value(i));
  return result;
}

template <class F> auto sum_of(int size, F value) { return fold(size, value, decltype(value(0))(0), std::plus<>()); }
template <class F> double product_of(int size, F value) { return fold(size, value, 1.0, std::multiplies<>()); }
template <class F> double any_of(int size, F value) { return fold(size, value, 0.0, either<double, double>); }
template <class F> double greatest(int size, F value) { return fold(size, value, -infinity, larger); }
template <class F> double least(int size, F value) { return fold(size, value, infinity, smaller); }
template <class F> double least_known(int size, F value) { return fold(size, value, missing, [](double a, double b) { return std::fmin(a, b); }); }

template <class F> Indices filter(int size, F passes) {
  Indices kept;
  kept.places.reserve(size);
  for (int i = 0; i < size; ++i)
    if (passes(i)) kept.places.push_back(i);
  return kept;
}

// Highest first, missing last, and equal ones in their order.
template <class F> Indices descending(int size, F key) {
  std::vector<double> keys(size);
  Indices order{std::vector<int>(size)};
  for (int i = 0; i < size; ++i) keys[i] = key(i), order.places[i] = i;
  const auto before = [&](int a, int b) { return !is_missing(keys[a]) && !(keys[a] <= keys[b]); };
  std::stable_sort(order.places.begin(), order.places.end(), before);
  return order;
}

// Those with the highest pT, in the list's own order.
template <class F> Indices hardest(int size, int most, F pt) {
  if (size <= most) return filter(size, [](int) { return true; });
  Indices kept = descending(size, pt).first(most);
  std::sort(kept.places.begin(), kept.places.end());
  return kept;
}

// The first with the least distance, or -1.
template <class F> int smallest(int size, F distance) {
  int best = -1;
  double least = missing;
  for (int i = 0; i < size; ++i)
    if (const double own = distance(i); !is_missing(own) && !(least <= own)) best = i, least = own;
  return best;
}

// For each of the first list a partner, or -1. The nearest pair is taken first.
template <class F> Indices matched(int size, const Pairs& pairs, double radius, F distance) {
  Indices partners{std::vector<int>(size, -1)};
  auto& taken = partners.places;
  for (const int k : descending(pairs.first.size(), [&](int pair) { return -distance(pair); }).places) {
    const bool free = taken[pairs.first[k]] < 0 && std::find(taken.begin(), taken.end(), pairs.second[k]) == taken.end();
    if (free && distance(k) < radius) taken[pairs.first[k]] = pairs.second[k];
  }
  return partners;
}

// The nearest ancestor of another species. A broken record may hold a cycle.
template <class Mother, class Species> int parent_of(int i, int size, Mother mother, Species species) {
  for (int step = 0; step < size && i >= 0; ++step) {
    const int above = mother(i);
    if (above < 0 || species(above) != species(i)) return above;
    i = above;
  }
  return -1;
}

// ROOT keeps the number of the writing process above an object's id, and 0 is no object.
inline bool same_object(Integer a, Integer b, int id_size) {
  const auto id = [&](Integer x) { return is_missing(x) ? 0 : Key(bits(x)) % (Key(1) << id_size); };
  return id(a) > 0 && id(a) == id(b);
}
