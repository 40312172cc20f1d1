// Scores the events of test.root one at a time, with hepnn's header and with TMVA's reader for each
// weight file that is given. Prints each one's events per second, and writes its scores.
#include "out/higgs.h"

#include <TMVA/MethodBase.h>
#include <TMVA/Reader.h>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>

int main(int count, char **files)
{
   ROOT::RDataFrame frame("Events", "test.root");
   std::vector<std::string> names;
   std::vector<std::vector<float>> columns;
   std::ifstream list("columns.txt");
   for (std::string name; list >> name;)
      names.push_back(name), columns.push_back(*frame.Take<float>(name));
   const auto ids = *frame.Take<Long64_t>("event");

   const hepnn::higgs::Model model("out");
   hepnn::higgs::Event event;
   auto &id = event["event"];
   std::vector<decltype(&id)> branches; // looked up once, as the reader's variables are
   for (const auto &name : names)
      branches.push_back(&event[name]);
   std::vector<std::function<float(std::size_t)>> methods{[&](std::size_t row) {
      id = ids[row];
      for (std::size_t k = 0; k < names.size(); ++k)
         *branches[k] = columns[k][row];
      return model.score(event)["score"];
   }};
   std::vector<float> variables(names.size());
   TMVA::Reader reader("Silent");
   for (std::size_t k = 0; k < names.size(); ++k)
      reader.AddVariable(names[k], &variables[k]);
   for (int file = 1; file < count; ++file) {
      auto *method = dynamic_cast<TMVA::MethodBase *>(reader.BookMVA(files[file], files[file]));
      methods.push_back([&, method](std::size_t row) {
         for (std::size_t k = 0; k < names.size(); ++k)
            variables[k] = columns[k][row];
         return float(reader.EvaluateMVA(method));
      });
   }

   // They take turns, so that a slow spell of the machine hits all.
   std::vector<double> best(methods.size());
   std::vector<float> scores(methods.size() * ids.size());
   for (int round = 0; round < 5; ++round)
      for (std::size_t m = 0; m < methods.size(); ++m) {
         const auto start = std::chrono::steady_clock::now();
         for (std::size_t row = 0; row < ids.size(); ++row)
            scores[m * ids.size() + row] = methods[m](row);
         best[m] = std::max(best[m], ids.size() / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
      }
   std::ofstream("scores.bin", std::ios::binary).write(reinterpret_cast<char *>(scores.data()), sizeof(float) * scores.size());
   for (std::size_t m = 0; m < methods.size(); ++m)
      std::cout << (m ? ", " : "[") << best[m];
   std::cout << "]\n";
}
