from double import double_to_add
from keelback import testing
from scale import scale


def test_only_a_factor_of_two_becomes_a_sum():
    testing.check_pass(
        """
        // CHECK:      %twice = arith.addi %x, %x : i64
        // CHECK-NEXT: %thrice = arith.muli %x, %three : i64
        func.func @scale(%x: i64) -> (i64, i64) {
          %two = arith.constant 2 : i64
          %three = arith.constant 3 : i64
          %twice = arith.muli %x, %two : i64
          %thrice = arith.muli %x, %three : i64
          return %twice, %thrice : i64, i64
        }
        """,
        double_to_add,
    )


def test_it_applies_in_the_kernel():
    testing.filecheck(scale.module("typed"), "CHECK: %twice = arith.addi [[X:%.+]], [[X]]")


def test_every_stage(snapshot):
    testing.snapshot_stages(snapshot, scale)
