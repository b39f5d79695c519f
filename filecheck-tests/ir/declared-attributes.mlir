// RUN: keelback opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{did you mean 'kern.kernel'}}
func.func private @f() attributes {kern.kernal}

// -----

// expected-error @+1 {{never}}
func.func private @f() attributes {kern.inline = "nevr"}

// -----

// expected-error @+1 {{kern.facts}}
func.func private @f() attributes {kern.facts = 3}

// -----

// Attributes of no known dialect are free.
func.func private @f() attributes {kern.inline = "never", mine.note = 1, note}
