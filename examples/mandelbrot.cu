// An ordinary CUDA program that knows nothing of Ferrule. It draws the Mandelbrot set on the GPU
// and checks every point against the CPU.
#include <cmath>
#include <cstdio>
#include <cstdlib>

constexpr int WIDTH = 78, HEIGHT = 23, LIMIT = 200;

// Explicit fma keeps the two compilers from rounding differently.
__host__ __device__ int escape_time(int column, int row)
{
    float real = (column - 54) / 26.0f, imaginary = (row - HEIGHT / 2) / 10.0f, x = 0, y = 0;
    int steps = 0;
    for (; steps < LIMIT && fmaf(x, x, y * y) < 4; steps++) {
        float next = fmaf(x, x, fmaf(-y, y, real));
        y = fmaf(2 * x, y, imaginary);
        x = next;
    }
    return steps;
}

__global__ void draw(int *picture)
{
    picture[blockIdx.x * WIDTH + threadIdx.x] = escape_time(threadIdx.x, blockIdx.x);
}

static void check(cudaError_t status)
{
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    exit(1);
}

int main()
{
    static int picture[HEIGHT][WIDTH];
    int *on_gpu;
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0));
    check(cudaMalloc(&on_gpu, sizeof picture));
    draw<<<HEIGHT, WIDTH>>>(on_gpu);
    check(cudaGetLastError());
    check(cudaMemcpy(picture, on_gpu, sizeof picture, cudaMemcpyDeviceToHost));
    check(cudaFree(on_gpu));

    int right = 0;
    for (int row = 0; row < HEIGHT; row++) {
        for (int column = 0; column < WIDTH; column++) {
            int steps = picture[row][column];
            right += steps == escape_time(column, row);
            putchar(steps == LIMIT ? '@' : steps > 12 ? '+' : steps > 6 ? ':' : steps > 3 ? '.' : ' ');
        }
        putchar('\n');
    }
    printf("%s: %d of %d points match the CPU\n", device.name, right, WIDTH * HEIGHT);
    return right != WIDTH * HEIGHT;
}
