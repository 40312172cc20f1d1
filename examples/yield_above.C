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
   events.AddFriend(&scores, "nn");
   auto passing = ROOT::RDataFrame(events).Filter([cut](float score) { return score > cut; }, {"nn.score"});
   std::cout << std::setprecision(12) << *passing.Count() << " " << *passing.Sum<double>("nn.weight") << std::endl;
}
