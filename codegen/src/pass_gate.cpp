// LLVM's C API cannot set a context's OptPassGate.

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/OptBisect.h>

namespace {

using Predicate = bool (*)(const void *state, const char *name, size_t length);

class Gate final : public llvm::OptPassGate {
  Predicate should_run;
  const void *state;

public:
  Gate(Predicate should_run, const void *state) : should_run(should_run), state(state) {}

  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef) const override {
    return should_run(state, pass.data(), pass.size());
  }

  bool isEnabled() const override { return true; }
};

} // namespace

extern "C" llvm::OptPassGate *keelback_new_pass_gate(Predicate should_run, const void *state) {
  return new Gate(should_run, state);
}

extern "C" void keelback_set_pass_gate(LLVMContextRef context, llvm::OptPassGate *gate) {
  llvm::unwrap(context)->setOptPassGate(*gate);
}
