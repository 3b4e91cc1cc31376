#ifndef PARITYFUZZ_RUNTIME
#define PARITYFUZZ_RUNTIME

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpu.h"
#include "ggml.h"
#include "gguf.h"

namespace parityfuzz {

struct MissingWeights : std::runtime_error { using runtime_error::runtime_error; };
struct CorruptWeights : std::runtime_error { using runtime_error::runtime_error; };

// The inputs hold values that ggml cannot get right.
struct Unsupported : std::runtime_error {
    size_t guard;
    Unsupported(const char * message, size_t guard) : runtime_error(message), guard(guard) {}
};

struct Weight {
    const char * name;
    int64_t ne[4];
    uint32_t crc32;
    ggml_type type;
};

// Row-major values. Integers and booleans travel as floats too.
using Tensors = std::vector<std::vector<float>>;

template <typename T> using Owned = std::unique_ptr<T, void (*)(T *)>;

inline uint32_t checksum(const void * data, size_t size) {
    static const std::vector<uint32_t> steps = [] {
        std::vector<uint32_t> result(256);
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t value = byte;
            for (int bit = 0; bit < 8; bit++) value = (value >> 1) ^ (value & 1 ? 0xEDB88320 : 0);
            result[byte] = value;
        }
        return result;
    }();
    const uint32_t * step = steps.data();
    const uint8_t * bytes = static_cast<const uint8_t *>(data);
    uint32_t value = 0xFFFFFFFF;
    for (size_t i = 0; i < size; i++) value = step[(value ^ bytes[i]) & 0xFF] ^ (value >> 8);
    return ~value;
}

// ggml's loader kills the process on some damage: it divides by a size of zero, and aborts on an
// empty key or on sizes too large to allocate. So it gets only headers of the kind that we write.
inline void check_header(FILE * stream, uint64_t size) {
    static const char metadata[] = "\1\0\0\0\0\0\0\0\24\0\0\0\0\0\0\0general.architecture"
                                   "\10\0\0\0\12\0\0\0\0\0\0\0parityfuzz";
    const CorruptWeights damaged("its list of tensors is damaged");
    char bytes[64];
    auto take = [&](size_t count) {
        if (fread(bytes, 1, count, stream) == count) return bytes;
        throw CorruptWeights("it is truncated within its header");
    };
    auto number = [&](size_t width, uint64_t least = 0, uint64_t most = UINT64_MAX) {
        uint64_t value = 0;
        memcpy(&value, take(width), width);
        if (value < least || value > most) throw damaged;
        return value;
    };
    auto aligned = [](uint64_t count) { return (count + 31) / 32 * 32; };

    if (size < 4 || memcmp(take(4), "GGUF", 4) != 0) {
        throw CorruptWeights(size ? "it is not GGUF" : "it is empty");
    }
    uint64_t version = number(4), tensors = number(8), data_bytes = 0;
    if (memcmp(take(sizeof metadata - 1), metadata, sizeof metadata - 1) != 0 || version != 3) {
        throw CorruptWeights("its metadata is not what `save` writes");
    }
    for (uint64_t i = 0; i < tensors && data_bytes <= size; i++) {
        take(number(8, 1, 63));
        uint64_t elements = 1, row = 0;
        for (uint64_t dims = number(4, 1, 4); dims; dims--) {
            elements *= number(8, 1, ((uint64_t(1) << 60) - 1) / elements);
            if (!row) row = elements;
        }
        auto type = ggml_type(number(4, 0, GGML_TYPE_COUNT - 1));
        uint64_t block = ggml_blck_size(type);  // 0 for a type that ggml has dropped
        if (!block || row % block) throw damaged;
        number(8, data_bytes, data_bytes);  // its offset
        data_bytes += aligned(elements / block * ggml_type_size(type));
    }
    if (aligned(ftell(stream)) + data_bytes > size) {
        throw CorruptWeights("it is truncated to " + std::to_string(size) + " bytes");
    }
}

class Model {
public:
    // Runs the model. After its outputs come the new values of the inputs that it writes to.
    Tensors run(const Tensors & values) {
        if (values.size() != inputs.size()) throw std::invalid_argument("wrong number of inputs");
        for (size_t i = 0; i < values.size(); i++) {
            if (values[i].size() != inputs[i].size()) {
                throw std::invalid_argument("input " + std::to_string(i) + " has the wrong size");
            }
            if (!values[i].empty()) memcpy(inputs[i].data(), values[i].data(), values[i].size() * 4);
        }
        if (ggml_backend_graph_compute(backend.get(), graph) != GGML_STATUS_SUCCESS) {
            throw std::runtime_error("ggml failed");
        }
        for (size_t i = 0; i < guards.size(); i++) {
            if (*ggml_get_data_f32(guards[i]) != 0) throw Unsupported(guard_messages[i], i);
        }
        Tensors results;
        for (ggml_tensor * output : outputs) {
            const float * data = ggml_get_data_f32(output);
            results.emplace_back(data, data + ggml_nelements(output));
        }
        return results;
    }

    // Zeros, in the sizes that `run` takes.
    Tensors blank_inputs() const {
        Tensors blank;
        for (const auto & input : inputs) blank.emplace_back(input.size());
        return blank;
    }

    // The rest is for generated code.
    using Build = void (*)(Model &, ggml_context *, ggml_tensor **);

    Model(Build build, size_t capacity, const Weight * weights, size_t weight_count,
          const std::string & path, int threads) {
        if (threads < 1 || threads > GGML_MAX_N_THREADS) throw std::invalid_argument("threads");
        backend.reset(ggml_backend_cpu_init());
        ggml_backend_cpu_set_n_threads(backend.get(), threads);
        if (weight_count) load_weights(weights, weight_count, path);
        size_t size = capacity * ggml_tensor_overhead() + ggml_graph_overhead_custom(capacity, false);
        context.reset(ggml_init({size, nullptr, true}));
        graph = ggml_new_graph_custom(context.get(), capacity, false);
        std::vector<ggml_tensor *> tensors(capacity);
        build(*this, context.get(), tensors.data());
        for (ggml_tensor * tensor : tensors) {  // in order, so that ggml does not recurse deeply
            if (tensor && tensor->op != GGML_OP_NONE) ggml_build_forward_expand(graph, tensor);
        }
        allocator.reset(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend.get())));
        if (!ggml_gallocr_alloc_graph(allocator.get(), graph)) throw std::bad_alloc();
    }

    ggml_tensor * input(size_t size) { return table(inputs.emplace_back(size).data(), size); }

    ggml_tensor * weight(const char * name) { return ggml_get_tensor(stored.get(), name); }

    ggml_tensor * table(const float * values, size_t size) {
        ggml_tensor * tensor = ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, size);
        tensor->data = const_cast<float *>(values);
        return tensor;
    }

    void output(ggml_tensor * tensor) {
        ggml_set_output(tensor);
        outputs.push_back(tensor);
    }

    void guard(ggml_tensor * failures, const char * message) {
        ggml_set_output(failures);
        guards.push_back(failures);
        guard_messages.push_back(message);
    }

private:
    void load_weights(const Weight * weights, size_t count, const std::string & path) {
        std::string file = "the weights file " + path;
        std::string expected = ": the program expects " + std::to_string(count) +
                               (count == 1 ? " weight in it" : " weights in it");
        struct stat status;
        if (stat(path.c_str(), &status) != 0) throw MissingWeights(file + " is missing" + expected);
        try {
            if (!S_ISREG(status.st_mode)) throw CorruptWeights("it is not a regular file");
            read(weights, count, path.c_str(), status.st_size);
        } catch (const CorruptWeights & problem) {
            throw CorruptWeights(file + " is corrupt or another model's (" + problem.what() + ")" +
                                 expected);
        }
    }

    void read(const Weight * weights, size_t count, const char * path, uint64_t size) {
        Owned<FILE> stream(fopen(path, "rb"), [](FILE * opened) { fclose(opened); });
        if (!stream) throw CorruptWeights("it cannot be opened");
        check_header(stream.get(), size);
        ggml_context * described = nullptr;
        Owned<gguf_context> file(gguf_init_from_file(path, {true, &described}), gguf_free);
        if (!file) throw CorruptWeights("ggml cannot read it as GGUF");
        stored.reset(described);
        for (const Weight * each = weights; each < weights + count; each++) {
            const ggml_tensor * found = weight(each->name);
            if (!found) throw CorruptWeights("it lacks " + label(*each));
            if (found->type != each->type || memcmp(found->ne, each->ne, sizeof each->ne)) {
                throw CorruptWeights(label(*each) + " has another type or shape");
            }
        }
        // ggml's loader would align them to 16 bytes only, which slows products by a fifth.
        buffer.reset(ggml_backend_alloc_ctx_tensors(described, backend.get()));
        if (!buffer) throw std::bad_alloc();
        for (const Weight * each = weights; each < weights + count; each++) {
            const ggml_tensor * found = weight(each->name);
            size_t bytes = ggml_nbytes(found);
            int64_t index = gguf_find_tensor(file.get(), each->name);
            size_t offset = gguf_get_tensor_offset(file.get(), index);
            fseek(stream.get(), gguf_get_data_offset(file.get()) + offset, SEEK_SET);
            if (fread(found->data, 1, bytes, stream.get()) != bytes ||
                checksum(found->data, bytes) != each->crc32) {
                throw CorruptWeights(label(*each) + " has other values");
            }
        }
    }

    static std::string label(const Weight & weight) {
        return std::string("the weight '") + weight.name + "'";
    }

    Owned<ggml_context> stored{nullptr, ggml_free}, context{nullptr, ggml_free};
    Owned<ggml_backend> backend{nullptr, ggml_backend_free};
    Owned<ggml_backend_buffer> buffer{nullptr, ggml_backend_buffer_free};
    Owned<ggml_gallocr> allocator{nullptr, ggml_gallocr_free};
    ggml_cgraph * graph = nullptr;
    Tensors inputs;
    std::vector<ggml_tensor *> outputs, guards;
    std::vector<const char *> guard_messages;
};

}  // namespace parityfuzz

#endif
