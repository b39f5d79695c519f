"""Prints a kernel in which each of 150 tests is reached only if those before it fail."""

print('from numba import cuda\n\n@cuda.jit("void(int64)")\ndef deep(n):\n    total = 0\n    for _ in range(2):')
for count in range(150):
    print(f"        if n == {count}:\n            print(n, total)\n            return\n        total += {count}")
