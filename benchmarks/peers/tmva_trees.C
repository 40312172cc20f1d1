// Trains a TMVA BDT with these options on the trees `signal` and `background`.
#include <TFile.h>
#include <TMVA/DataLoader.h>
#include <TMVA/Factory.h>
#include <TTree.h>

void tmva_trees(const char *input, const char *name, const char *options)
{
   auto file = TFile::Open(input);
   auto signal = file->Get<TTree>("signal"), background = file->Get<TTree>("background");
   TMVA::Factory factory("trees", "Silent:!DrawProgressBar:AnalysisType=Classification:Transformations=I");
   auto loader = new TMVA::DataLoader("tmva");
   for (auto branch : *signal->GetListOfBranches())
      loader->AddVariable(branch->GetName(), 'F');
   loader->AddSignalTree(signal);
   loader->AddBackgroundTree(background);
   loader->PrepareTrainingAndTestTree("", "nTest_Signal=1:nTest_Background=1:NormMode=EqualNumEvents");
   factory.BookMethod(loader, TMVA::Types::kBDT, name, options);
   factory.TrainAllMethods();
}
