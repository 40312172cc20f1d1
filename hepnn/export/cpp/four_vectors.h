// ---- Four-vectors.

struct Vector {
  double px, py, pz, e;
  Vector operator+(const Vector& o) const { return {px + o.px, py + o.py, pz + o.pz, e + o.e}; }
  double pt2() const { return px * px + py * py; }
  double p() const { return std::sqrt(pt2() + pz * pz); }
  double mass2() const { return e * e - (pt2() + pz * pz); }
  double mass() const { return std::sqrt(larger(mass2(), 0)); }
  Vector massless() const { return {px, py, pz, p()}; }
};
constexpr Vector no_vector{missing, missing, missing, missing};

inline double wrapped(double angle) { return angle - 2 * pi * std::rint(angle / (2 * pi)); }

inline double delta_r(double eta1, double phi1, double eta2, double phi2) {
  const double eta = eta1 - eta2, phi = wrapped(phi1 - phi2);
  return std::sqrt(eta * eta + phi * phi);
}

inline double transverse_mass(double pt1, double phi1, double pt2, double phi2) {
  return 2 * std::sqrt(pt1 * pt2) * std::fabs(std::sin(wrapped(phi1 - phi2) / 2));
}

// The particle in the frame's rest frame. A massless frame has none.
inline Vector at_rest(const Vector& v, const Vector& frame, double largest_gamma) {
  const double mass = frame.mass();
  if (!(mass * largest_gamma > std::fabs(frame.e))) return no_vector;
  const double along = v.px * frame.px + v.py * frame.py + v.pz * frame.pz;
  const double shift = (along / (frame.e + mass) - v.e) / mass;
  return {v.px + shift * frame.px, v.py + shift * frame.py, v.pz + shift * frame.pz, (v.e * frame.e - along) / mass};
}

// Of two solutions the one with the smaller |pz|; with none, the real part.
inline Vector neutrino(const Vector& l, double px, double py, double mass) {
  const double own = l.mass() * l.mass(), transverse = l.pt2() + own;
  const double mu = (mass * mass - own) / 2 + l.px * px + l.py * py;
  const double root = l.e * std::sqrt(larger(mu * mu - transverse * (px * px + py * py), 0));
  const double pz = (mu * l.pz - std::copysign(root, mu * l.pz)) / transverse;
  return is_missing(pz) ? no_vector : Vector{px, py, pz, 0}.massless();
}

struct Razor { double m_r, m_tr, r; };

inline Razor razor(const Vector& a, const Vector& b, double px, double py) {
  const Vector sum = a.massless() + b.massless();
  const double m_r = std::sqrt(sum.e * sum.e - sum.pz * sum.pz), pts = std::sqrt(a.pt2()) + std::sqrt(b.pt2());
  const double m_tr = std::sqrt(larger(std::hypot(px, py) * pts - (px * sum.px + py * sum.py), 0) / 2);
  return {m_r, m_tr, m_tr / m_r};
}

struct SuperRazor { double sqrt_s_r, m_delta_r, beta_r, beta_r1, delta_phi_r, cos_theta_r1; };

inline SuperRazor super_razor(Vector a, Vector b, double px, double py, double largest_gamma) {
  const auto boost_both = [&](Vector frame) { a = at_rest(a, frame, largest_gamma), b = at_rest(b, frame, largest_gamma); };
  a = a.massless(), b = b.massless();
  boost_both({0, 0, a.pz + b.pz, a.e + b.e});
  const Vector visible = a + b;
  Vector pair{visible.px + px, visible.py + py, 0, 0};
  const double energy = visible.e, overlap = visible.px * pair.px + visible.py * pair.py;
  const double root = std::sqrt(larger(energy * energy + pair.pt2() - 2 * overlap, 0));
  const double sqrt_s = std::sqrt(2 * (energy * energy - overlap + energy * root));
  pair.e = std::sqrt(pair.pt2() + sqrt_s * sqrt_s);
  boost_both(pair);
  const Vector sum = a + b, parent = a + Vector{-b.px, -b.py, -b.pz, b.e}, inner = at_rest(a, parent, largest_gamma);
  const double turn = wrapped(std::atan2(sum.py, sum.px) - std::atan2(pair.py, pair.px));
  const double along = inner.px * parent.px + inner.py * parent.py + inner.pz * parent.pz;
  return {sqrt_s, 2 * inner.e, pair.p() / pair.e, parent.p() / parent.e, std::fabs(turn), std::fabs(along) / (inner.e * parent.p())};
}

struct CascadeMasses { double m_jj, m_jjj, m_lv, m_jlv, m_bb, m_wbb, m_wwbb; };

// The two jets with the highest tags are the b jets, and the pair of the others nearest the W mass
// is the W. Each b joins the W that puts both tops nearest their mass.
template <class Jet, class Tag>
CascadeMasses cascade_masses(const Vector& lepton, const Vector& invisible, const Indices& hardest, Jet jet, Tag tag, double w_mass, double top_mass) {
  const Indices order = descending(hardest.size(), [&](int i) {
    return is_missing(jet(hardest[i]).px) ? missing : is_missing(tag(hardest[i])) ? 0 : tag(hardest[i]);
  });
  const auto ranked = [&](int i) { return order[i] < 0 ? no_vector : jet(hardest[order[i]]); };
  const Pairs light(std::max(order.size() - 2, 0));
  const auto pair = [&](int k) { return k < 0 ? no_vector : ranked(2 + light.first[k]) + ranked(2 + light.second[k]); };
  const Vector hadronic = pair(smallest(light.first.size(), [&](int k) { return std::fabs(pair(k).mass() - w_mass); }));
  const Vector leptonic = lepton + invisible, first = ranked(0), second = ranked(1);
  const auto misfit = [&](const Vector& a, const Vector& b) {
    return std::pow((hadronic + a).mass() - top_mass, 2) + std::pow((leptonic + b).mass() - top_mass, 2);
  };
  const bool straight = misfit(first, second) <= misfit(second, first), none = is_missing(misfit(first, second));
  const Vector& own = none ? no_vector : straight ? first : second;
  const Vector& other = none ? no_vector : straight ? second : first;
  return {hadronic.mass(), (hadronic + own).mass(), leptonic.mass(), (leptonic + other).mass(), (first + second).mass(),
          (hadronic + first + second).mass(), (leptonic + hadronic + first + second).mass()};
}
