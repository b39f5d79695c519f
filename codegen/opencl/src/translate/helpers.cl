// The functions and types that generated code uses. Each paragraph is copied only into programs that mention the name
// on its first line. A paragraph may use those above it.

//: i8
typedef char __attribute__((may_alias)) i8;

//: i16
typedef short __attribute__((may_alias)) i16;

//: u16
typedef ushort __attribute__((may_alias)) u16;

//: i32
typedef int __attribute__((may_alias)) i32;

//: i64
typedef long __attribute__((may_alias)) i64;

//: f32
typedef float __attribute__((may_alias)) f32;

//: f64
typedef double __attribute__((may_alias)) f64;

//: unaligned_i16
typedef short __attribute__((may_alias, aligned(1))) unaligned_i16;

//: unaligned_u16
typedef ushort __attribute__((may_alias, aligned(1))) unaligned_u16;

//: unaligned_i32
typedef int __attribute__((may_alias, aligned(1))) unaligned_i32;

//: unaligned_i64
typedef long __attribute__((may_alias, aligned(1))) unaligned_i64;

//: unaligned_f32
typedef float __attribute__((may_alias, aligned(1))) unaligned_f32;

//: unaligned_f64
typedef double __attribute__((may_alias, aligned(1))) unaligned_f64;

//: kb_from_f16
static float kb_from_f16(ushort bits) {
    float size = (bits & 0x7c00) == 0x7c00 ? as_float(0x7f800000 | (bits & 0x3ff) << 13)
               : (bits & 0x7c00) == 0      ? (bits & 0x3ff) * 0x1p-24f
                                           : as_float(((bits & 0x7fff) << 13) + (112 << 23));
    return bits & 0x8000 ? -size : size;
}

//: kb_to_f16
static ushort kb_to_f16(float x) {
    uint size = as_uint(x) & 0x7fffffff, sign = as_uint(x) >> 16 & 0x8000;
    if (size > 0x7f800000) return 0x7fff;
    if (size >= 0x477ff000) return sign | 0x7c00;
    if (size < 0x38800000) return sign | (uint)rint(as_float(size) * 0x1p24f);
    return sign | (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
}

//: kb_from_bf16
static float kb_from_bf16(ushort bits) { return as_float((uint)bits << 16); }

//: kb_to_bf16
static ushort kb_to_bf16(float x) {
    return isnan(x) ? 0x7fff : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}

//: kb_round_to_odd
// Rounding this again, to fewer bits, gives what rounding x once would.
static float kb_round_to_odd(double x) {
    float near = x;
    if (near == x || isnan(x)) return near;
    return as_float((as_uint(near) - (fabs((double)near) > fabs(x))) | 1);
}

//: kb_reverse_bits
static ulong kb_reverse_bits(ulong x) {
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
    return as_ulong(as_uchar8(x).s76543210);
}

//: kb_permute_bytes
static uint kb_permute_bytes(uint low, uint high, uint selector) {
    ulong bytes = (ulong)high << 32 | low;
    uint result = 0;
    for (int n = 0; n < 4; n++) result |= (uint)(bytes >> 8 * (selector >> 4 * n & 7) & 0xff) << 8 * n;
    return result;
}

//: kb_device_fence
// mem_fence need reach no further than the block, so it is the last resort.
static void kb_device_fence(void) {
#ifdef __NV_CL_C_VERSION
    asm volatile("membar.gl;" ::: "memory");
#elif __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_atomic_scope_device) && defined(__opencl_c_atomic_order_seq_cst)
    atomic_work_item_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_device);
#else
    mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
}

//: kb_inlined
// For functions that may be given a local variable. If PoCL moves its address into one, all blocks share the variable.
#define kb_inlined static __attribute__((always_inline))

//: kb_local_address
// PoCL crashes if it can fold the address of a local array into a constant.
kb_inlined ulong kb_local_address(__local void *pointer) {
    volatile ulong address = (size_t)pointer;
    return address;
}

//: kb_thread
static uint kb_thread(void) {
    return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
}

//: kb_by_thread
// The test, in a form that PoCL takes to differ between threads. It otherwise keeps one copy, for all threads, of what is
// set in code that one uniform branch leads to, even if only some threads come there by another.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define kb_by_thread(test) ((test) & (get_local_id(0) < get_local_size(0)))
#else
#define kb_by_thread(test) (test)
#endif

//: kb_barrier
#define kb_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

//: kb_block_any
kb_inlined bool kb_block_any(volatile __local int *votes, bool vote) {
    kb_barrier();
    if (kb_thread() == 0) *votes = 0;
    kb_barrier();
    if (vote) *votes = 1;
    kb_barrier();
    return *votes;
}

//: kb_block_count
kb_inlined int kb_block_count(volatile __local int *votes, bool vote) {
    kb_barrier();
    if (kb_thread() == 0) *votes = 0;
    kb_barrier();
    if (vote) atomic_inc(votes);
    kb_barrier();
    return *votes;
}

//: KB_NOTHING
// What a thread waits for. Each kind of warp operation has a number from KB_WARP up.
enum { KB_EXIT = -1, KB_NOTHING, KB_BLOCK, KB_WARP };

//: kb_meet
// Lets all threads go on, and says whether any has not returned.
kb_inlined bool kb_meet(volatile __local int *votes, int *waiting_for) {
    if (*waiting_for == KB_BLOCK) *waiting_for = KB_NOTHING;
    return kb_block_any(votes, *waiting_for == KB_NOTHING);
}

//: kb_lane
// What a thread shows to the others in its warp, which is 32 threads in a row. It takes part if it waits for nothing.
typedef struct { ulong value; uint mask; int waiting_for; } kb_lane;

//: kb_lane_count
static uint kb_lane_count(void) {
    return min((uint)(get_local_size(0) * get_local_size(1) * get_local_size(2)) - (kb_thread() & ~31), 32U);
}

//: kb_offer
static void kb_offer(__local kb_lane *lanes, bool present, uint mask, ulong value) {
    kb_barrier();
    __local kb_lane *own = lanes + kb_thread();
    own->value = value;
    own->mask = mask;
    own->waiting_for = present ? KB_NOTHING : KB_EXIT;
    kb_barrier();
}

//: kb_release_warp
// Lets go each group of lanes whose mask names none that is held up by another warp operation.
static void kb_release_warp(__local kb_lane *warp) {
    uint held = 0;
    for (uint lane = 0; lane < kb_lane_count(); lane++) held |= (uint)(warp[lane].waiting_for >= KB_WARP) << lane;
    bool stuck = true;
    for (uint left = held; left != 0;) {
        uint first = 31 - clz(left), mask = warp[first].mask, group = 0;
        for (uint lane = 0; lane <= first; lane++) {
            group |= (uint)(warp[lane].waiting_for == warp[first].waiting_for && warp[lane].mask == mask) << lane;
        }
        left &= ~group;
        // Masks that contradict each other would hang the device, so one group always goes.
        if ((mask & held & ~group) == 0 || (stuck && left == 0)) {
            stuck = false;
            for (uint lane = 0; lane <= first; lane++) {
                if (group >> lane & 1) {
                    warp[lane].waiting_for = KB_NOTHING;
                    warp[lane].mask = group;
                }
            }
        }
    }
}

//: kb_meet_in_warps
// Lets go the threads whose wait is over, and says whether any has not returned.
kb_inlined bool kb_meet_in_warps(__local kb_lane *lanes, volatile __local int *votes, int *waiting_for, uint mask, ulong value) {
    kb_barrier();
    __local kb_lane *own = lanes + kb_thread();
    own->value = value;
    own->mask = mask;
    own->waiting_for = *waiting_for;
    if (kb_thread() == 0) votes[0] = votes[1] = 0;
    kb_barrier();
    if (*waiting_for != KB_EXIT) votes[*waiting_for == KB_BLOCK] = 1;
    if (kb_thread() % 32 == 0) kb_release_warp(own);
    kb_barrier();
    *waiting_for = own->waiting_for == KB_BLOCK && !votes[0] ? KB_NOTHING : own->waiting_for;
    return votes[0] | votes[1];
}

//: kb_shuffle
// The value of the lane `source`, or the thread's own if there is no such lane.
static ulong kb_shuffle(__local kb_lane *lanes, uint source) {
    return lanes[source < kb_lane_count() ? (kb_thread() & ~31) + source : kb_thread()].value;
}

//: kb_peers
// The lanes that take part, and whose values equal `value` in the bits of `compared`.
static uint kb_peers(__local kb_lane *lanes, ulong value, ulong compared) {
    __local kb_lane *warp = lanes + (kb_thread() & ~31);
    uint found = 0;
    for (uint lane = 0; lane < kb_lane_count(); lane++) {
        found |= (uint)(warp[lane].waiting_for == KB_NOTHING && ((warp[lane].value ^ value) & compared) == 0) << lane;
    }
    return found & lanes[kb_thread()].mask;
}

//: kb_active
static uint kb_active(__local kb_lane *lanes) { return kb_peers(lanes, 0, 0); }

//: kb_ballot
static uint kb_ballot(__local kb_lane *lanes) { return kb_peers(lanes, 1, 1); }

//: kb_match
static uint kb_match(__local kb_lane *lanes) { return kb_peers(lanes, lanes[kb_thread()].value, ~0UL); }
