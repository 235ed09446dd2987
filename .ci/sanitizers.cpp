// Stands between Rust and the shim in the builds of .ci/sanitizers, by the linker's --wrap.
//
// ThreadSanitizer cannot see Rust's locks, so this tells it what `&mut` guarantees: the calls on
// one decoder follow one another. Whatever two decoders share is still a race.
//
// PLANTED_FAULT makes each feed commit a fault in the instrumented code, which must be reported.
#include <cstdlib>
#include <string>
#include <vector>

#include "../opencsd-sys/shim/shim.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#else
static void __tsan_acquire(void *) {}
static void __tsan_release(void *) {}
#endif

namespace {

const std::string planted_fault = std::getenv("PLANTED_FAULT") ?: "";

struct Turn {
    explicit Turn(void *decoder) : decoder(decoder) { __tsan_acquire(decoder); }
    ~Turn() { __tsan_release(decoder); }
    void *decoder;
};

} // namespace

extern "C" {

decltype(ocsd_shim_create) __real_ocsd_shim_create;
decltype(ocsd_shim_destroy) __real_ocsd_shim_destroy;
decltype(ocsd_shim_feed) __real_ocsd_shim_feed;
decltype(ocsd_shim_finish) __real_ocsd_shim_finish;
decltype(ocsd_shim_reset) __real_ocsd_shim_reset;

uint32_t __wrap_ocsd_shim_create(const ocsd_shim_config *config, ocsd_shim_decoder **decoder) {
    const uint32_t status = __real_ocsd_shim_create(config, decoder);
    const Turn turn(*decoder);
    return status;
}

void __wrap_ocsd_shim_destroy(ocsd_shim_decoder *decoder) {
    __tsan_acquire(decoder);
    __real_ocsd_shim_destroy(decoder);
}

uint32_t __wrap_ocsd_shim_feed(ocsd_shim_decoder *decoder, const ocsd_shim_call *call,
                               uint64_t offset, const uint8_t *bytes, uint32_t length,
                               uint32_t *consumed) {
    const Turn turn(decoder);
    static uint32_t counts[2];
    std::vector<uint8_t> cut;
    if (planted_fault == "overflow" && length > 1) {
        cut.assign(bytes, bytes + length - 1);
        bytes = cut.data();
    } else if (planted_fault == "misalignment") {
        consumed = reinterpret_cast<uint32_t *>(reinterpret_cast<char *>(counts) + 1);
    } else if (planted_fault == "sharing") {
        consumed = counts;
    }
    return __real_ocsd_shim_feed(decoder, call, offset, bytes, length, consumed);
}

uint32_t __wrap_ocsd_shim_finish(ocsd_shim_decoder *decoder, const ocsd_shim_call *call) {
    const Turn turn(decoder);
    return __real_ocsd_shim_finish(decoder, call);
}

uint32_t __wrap_ocsd_shim_reset(ocsd_shim_decoder *decoder) {
    const Turn turn(decoder);
    return __real_ocsd_shim_reset(decoder);
}
}
