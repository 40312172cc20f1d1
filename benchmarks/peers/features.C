// The seven features in RDataFrame with implicit multithreading. Prints the seconds of the event
// loop that keeps them in memory, after one that has compiled it; or writes them to `output`.
#include <Math/Vector4D.h>
#include <Math/VectorUtil.h>
#include <ROOT/RDataFrame.hxx>
#include <TStopwatch.h>

void features(const char *input, const char *output, int threads)
{
   ROOT::EnableImplicitMT(threads);
   auto frame = ROOT::RDataFrame("Events", input)
      .Define("good", "ROOT::VecOps::Nonzero(Muon_pt > 20)").Filter("good.size() >= 2")
      .Define("a", "ROOT::Math::PtEtaPhiMVector(Muon_pt[good[0]], Muon_eta[good[0]], Muon_phi[good[0]], Muon_mass[good[0]])")
      .Define("b", "ROOT::Math::PtEtaPhiMVector(Muon_pt[good[1]], Muon_eta[good[1]], Muon_phi[good[1]], Muon_mass[good[1]])")
      .Define("pair", "ROOT::Math::PxPyPzEVector(a) + b").Define("mass", "pair.M()").Define("pair_pt", "pair.Pt()")
      .Define("distance", "ROOT::Math::VectorUtil::DeltaR(a, b)")
      .Define("jets", "Jet_pt[Jet_pt > 30 && abs(Jet_eta) < 2.4]")
      .Define("ht", "double(Sum(jets))").Define("n_jets", "double(jets.size())")
      .Define("leading", "a.Pt()").Define("met", "double(MET_pt)");
   std::vector<std::string> names{"mass", "pair_pt", "distance", "ht", "n_jets", "leading", "met"};
   if (*output) {
      ROOT::RDF::RSnapshotOptions options;
      options.fCompressionAlgorithm = ROOT::RCompressionSetting::EAlgorithm::kZSTD;
      options.fCompressionLevel = 1;
      frame.Snapshot("out", output, names, options);
      printf("0\n");
      return;
   }
   TStopwatch clock;
   for (int pass = 0; pass < 2; ++pass) {
      std::vector<ROOT::RDF::RResultPtr<std::vector<double>>> columns;
      for (auto &name : names)
         columns.push_back(frame.Take<double>(name));
      clock.Start();
      columns[0]->size();
      clock.Stop();
   }
   printf("%f\n", clock.RealTime());
}
