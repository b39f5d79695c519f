// RUN: keelback opt %s --split-input-file --verify-diagnostics

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{carries 1 values, but has 2 types}}
  scf.for %i = %x to %x step %x iter_args(%a = %x) -> (i32, i32) : i32 {
  }
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{has a region that passes on (i64), but a region takes (i32)}}
  %r = scf.for %i = %x to %x step %x iter_args(%a = %x) -> (i32) : i32 {
    scf.yield %y : i64
  }
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{expects its bounds, step and induction variable to have one type}}
  "scf.for"(%x, %y, %x) ({
  ^body(%i: i32):
    scf.yield
  }) : (i32, i64, i32) -> ()
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{expects its body to take the induction variable}}
  "scf.for"(%x, %x, %x) ({
    scf.yield
  }) : (i32, i32, i32) -> ()
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{expects region #0 to have one block}}
  "scf.for"(%x, %x, %x) ({
  }) : (i32, i32, i32) -> ()
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{must have an else block if it has results}}
  %r = scf.if %c -> (i32) {
    scf.yield %x : i32
  }
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{has a region that passes on (i32), but its results are ()}}
  scf.if %c {
    scf.yield %x : i32
  }
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{expects region #0 to end with 'scf.condition'}}
  scf.while : () -> () {
    scf.yield
  } do {
    scf.yield
  }
  return
}

// -----

func.func @f(%x: i32, %y: i64, %c: i1) {
  // expected-error @+1 {{has a region that passes on (i32), but a region takes ()}}
  %r = scf.while : () -> i32 {
    scf.condition(%c) %x : i32
  } do {
    scf.yield
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expects a parent op of 'scf'}}
  scf.yield
}

// -----

func.func @f(%c: i1) {
  // expected-error @+1 {{expects parent op 'scf.while'}}
  scf.condition(%c)
}
