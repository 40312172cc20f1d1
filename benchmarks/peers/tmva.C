// One TMVA method on the 28 HIGGS columns, with a fifth of the events tested. Prints its AUC.
#include <TFile.h>
#include <TMVA/DataLoader.h>
#include <TMVA/Factory.h>
#include <TTree.h>

void tmva(const char *input, const char *method, int threads)
{
   ROOT::EnableImplicitMT(threads);
   auto file = TFile::Open(input);
   auto signal = file->Get<TTree>("signal"), background = file->Get<TTree>("background");
   TMVA::Factory factory("higgs", TFile::Open("tmva.root", "recreate"), "Silent:!DrawProgressBar:AnalysisType=Classification:Transformations=I");
   auto loader = new TMVA::DataLoader("higgs");
   for (auto branch : *signal->GetListOfBranches())
      loader->AddVariable(branch->GetName(), 'F');
   loader->AddSignalTree(signal);
   loader->AddBackgroundTree(background);
   loader->PrepareTrainingAndTestTree("", Form("nTrain_Signal=%lld:nTrain_Background=%lld:SplitMode=Random:NormMode=EqualNumEvents",
                                               signal->GetEntries() * 4 / 5, background->GetEntries() * 4 / 5));
   if (TString(method) == "BDT")
      factory.BookMethod(loader, TMVA::Types::kBDT, method,
                         "NTrees=800:MaxDepth=5:BoostType=Grad:Shrinkage=0.05:MinNodeSize=1%:nCuts=30:UseBaggedBoost:BaggedSampleFraction=0.6");
   else
      factory.BookMethod(loader, TMVA::Types::kDL, method,
                         "ErrorStrategy=CROSSENTROPY:VarTransform=G:WeightInitialization=XAVIERUNIFORM:Architecture=CPU:"
                         "Layout=DENSE|128|RELU,DENSE|128|RELU,DENSE|128|RELU,DENSE|1|LINEAR:ValidationSize=10%:"
                         "TrainingStrategy=LearningRate=1e-3,Optimizer=ADAM,BatchSize=256,MaxEpochs=40,ConvergenceSteps=5,TestRepetitions=1");
   factory.TrainAllMethods();
   factory.TestAllMethods();
   factory.EvaluateAllMethods();
   printf("%f\n", factory.GetROCIntegral(loader, method));
}
