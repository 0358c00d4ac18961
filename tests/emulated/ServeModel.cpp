// `serve-model MODEL THREADS` runs a model for emulation.py, in one session, over its pipes.
//
// A request is an entry point's position and the inputs. A reply is a status code and a text, and
// after success the outputs and then the inputs. Loading has a reply too, whose text is the target.

#include <tenon.hpp>

#include <cstdio>
#include <cstdlib>
#include <deque>

namespace {

template <typename T> std::vector<T> receiveArray(int64_t count) {
  std::vector<T> values(count);
  if (std::fread(values.data(), sizeof(T), values.size(), stdin) != values.size())
    std::exit(0);
  return values;
}

int64_t receive() { return receiveArray<int64_t>(1)[0]; }
void send(int64_t word) { std::fwrite(&word, sizeof(word), 1, stdout); }

int64_t bytesOf(const TenonTensor &tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.rank, tenonDTypeBytes(tensor.dtype),
                         std::multiplies<>());
}

void sendTensor(const TenonTensor &tensor) {
  send(tensor.rank);
  std::fwrite(tensor.shape, sizeof(int64_t), tensor.rank, stdout);
  std::fwrite(tensor.data, 1, bytesOf(tensor), stdout);
}

void sendStatus(TenonStatusCode code, const std::string &text) {
  send(code);
  send(static_cast<int64_t>(text.size()));
  std::fputs(text.c_str(), stdout);
}

void serveCall(tenon::Session &session) try {
  int64_t entry = receive();
  std::deque<std::vector<int64_t>> shapes;
  std::deque<std::vector<char>> contents;
  std::vector<TenonTensor> inputs(receive());
  for (TenonTensor &input : inputs) {
    input.dtype = static_cast<TenonDType>(receive());
    input.rank = receive();
    input.shape = shapes.emplace_back(receiveArray<int64_t>(input.rank)).data();
    input.data = contents.emplace_back(receiveArray<char>(bytesOf(input))).data();
  }
  std::vector<tenon::Output> outputs = session.run(inputs, entry);
  sendStatus(TENON_OK, "");
  for (const tenon::Output &output : outputs)
    sendTensor(output.view());
  for (const TenonTensor &input : inputs)
    sendTensor(input);
} catch (const tenon::Error &error) {
  sendStatus(error.code, error.what());
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 3)
    return 2;
  tenon::LoadOptions options;
  options.threads = std::stoi(argv[2]);
  tenon::Model model(argv[1], options);
  tenon::Session session(model);
  sendStatus(TENON_OK, tenonModelTarget(model.get()));
  while (std::fflush(stdout) == 0)
    serveCall(session);
} catch (const tenon::Error &error) {
  sendStatus(error.code, error.what());
}
