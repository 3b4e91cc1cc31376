// The main program of a build: it loads one model, and runs it for native.py over its pipes.
// A request is one byte, then the inputs. A reply is a status, a length, and that many bytes.

#include <stdlib.h>

namespace parityfuzz {

using Load = std::unique_ptr<Model> (*)(const std::string &, int);
enum Status : uint64_t { OK, MISSING_WEIGHTS, CORRUPT_WEIGHTS, UNSUPPORTED };

inline void reply(Status status, const std::string & payload) {
    uint64_t header[] = {status, payload.size()};
    fwrite(header, sizeof header, 1, stdout);
    fwrite(payload.data(), 1, payload.size(), stdout);
    fflush(stdout);
}

inline int serve(const Load * loads, char ** argv) {
    std::unique_ptr<Model> model;
    try {
        model = loads[atoi(argv[1])](argv[2], atoi(argv[3]));
    } catch (const MissingWeights & error) {
        return reply(MISSING_WEIGHTS, error.what()), 1;
    } catch (const CorruptWeights & error) {
        return reply(CORRUPT_WEIGHTS, error.what()), 1;
    }
    reply(OK, "");
    for (Tensors inputs = model->blank_inputs(); getchar() != EOF;) {
        for (auto & input : inputs) {
            if (fread(input.data(), sizeof(float), input.size(), stdin) != input.size()) return 1;
        }
        try {
            std::string payload;
            for (const auto & output : model->run(inputs)) {
                payload.append(reinterpret_cast<const char *>(output.data()), output.size() * 4);
            }
            reply(OK, payload);
        } catch (const Unsupported & error) {
            reply(UNSUPPORTED, std::to_string(error.guard));
        }
    }
    return 0;
}

}  // namespace parityfuzz
