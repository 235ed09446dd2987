// What the shim attaches to a tree of a system library, of which only the C API is known.
#include "decoder.h"

#include <algorithm>
#include <new>

// A system library has no block cache.
struct ocsd_shim_cache {};

namespace {

// OpenCSD's bounds tests wrap around above this address.
constexpr ocsd_vaddr_t LAST_ADDRESS = UINT64_MAX - 4;

class CallbackMemory final : public shim::Attachments {
public:
    explicit CallbackMemory(ocsd_shim_decoder &decoder) : decoder(decoder) {}

    bool attach() {
        return ocsd_dt_add_callback_mem_acc(decoder.tree, 0, LAST_ADDRESS, OCSD_MEM_SPACE_ANY, read,
                                            &decoder) == OCSD_OK;
    }

    // A new accessor is the one way to empty OpenCSD's page cache in every version.
    void forget_code() override {
        ocsd_dt_remove_mem_acc(decoder.tree, 0, OCSD_MEM_SPACE_ANY);
        if (!attach())
            decoder.failed = true;
    }

private:
    static uint32_t read(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
                         uint32_t length, uint8_t *buffer) {
        auto &decoder = *static_cast<ocsd_shim_decoder *>(const_cast<void *>(context));
        return decoder.read(address, space, buffer, length);
    }

    ocsd_shim_decoder &decoder;
};

} // namespace

// The default logger keeps the last error of all trees in one unlocked string.
void shim::prepare_library() {
    static const ocsd_err_t silenced = ocsd_def_errlog_init(OCSD_ERR_SEV_NONE, 0);
    static_cast<void>(silenced);
}

std::unique_ptr<shim::Attachments> shim::attach(ocsd_shim_decoder &decoder, uint32_t) {
    auto memory = std::make_unique<CallbackMemory>(decoder);
    return memory->attach() ? std::move(memory) : nullptr;
}

ocsd_shim_cache *ocsd_shim_cache_create(void) { return new (std::nothrow) ocsd_shim_cache; }

void ocsd_shim_cache_destroy(ocsd_shim_cache *cache) { delete cache; }
