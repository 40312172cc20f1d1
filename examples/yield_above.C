// The yield above a score, in RDataFrame:
//   root -l -b -q 'yield_above.C("input.root", "ntuple.root", 0.8)'
#include <ROOT/RDataFrame.hxx>
#include <TChain.h>
#include <iomanip>
#include <iostream>

void yield_above(const char *input, const char *ntuple, double cut)
{
   TChain events("Events"), scores("hepnn");
   events.Add(input);
   scores.Add(ntuple);
   // The ntuple is the main tree. The other way round, ROOT refuses an input that several threads
   // wrote, and an input's own "weight" would hide the ntuple's.
   scores.AddFriend(&events, "input");
   auto passing = ROOT::RDataFrame(scores).Filter([cut](float score) { return score > cut; }, {"score"});
   std::cout << std::setprecision(12) << *passing.Count() << " " << *passing.Sum<double>("weight") << std::endl;
}
