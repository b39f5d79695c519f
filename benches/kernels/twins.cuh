// What the CUDA C twins share. An array argument arrives as its pointer followed by one int per dimension.
#define KERNEL extern "C" __global__ void
#define IN(T) const T *__restrict__
#define OUT(T) T *__restrict__
#define GX int(blockIdx.x * blockDim.x + threadIdx.x)
#define GY int(blockIdx.y * blockDim.y + threadIdx.y)
#define GZ int(blockIdx.z * blockDim.z + threadIdx.z)
