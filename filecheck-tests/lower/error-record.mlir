// RUN: keelback compile %s --from typed --emit ptx | FileCheck %s
// RUN: sed 's/, kern.takes_error_record//' %s | keelback compile - --from typed --emit ptx | FileCheck %s --check-prefix=GLOBAL

// A launcher that passes the record has it handed down to each function that needs it.
// CHECK-NOT: keelback_error
// CHECK:     .func {{.*}}checked(
// CHECK:       .param .b64 {{.*}}checked_param_1
// CHECK:       atom.{{.*}}cas
// CHECK:     .entry meeting(
// CHECK:       meeting_param_1
// The grid does not wait for a thread that has raised.
// CHECK:       barrier.red.or
// CHECK:       exit;

// GLOBAL:     .weak .global {{.*}} keelback_error[64]
// GLOBAL:     .entry meeting(
// GLOBAL-NOT: meeting_param_1
func.func private @checked(%c: i1) attributes {kern.inline = "never"} {
  cf.cond_br %c, ^fine, ^bad
^fine:
  return
^bad:
  kern.raise #py.exception<"ValueError">
}

func.func @meeting(%c: i1) attributes {kern.kernel, kern.signature = !py.signature<void(boolean)>, kern.takes_error_record} {
  func.call @checked(%c) : (i1) -> ()
  kern.grid_barrier
  return
}
