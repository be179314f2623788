// cuFFT: batches of complex transforms of three lengths, against the definition.
#include <complex.h>
#include <cufft.h>

#include "support.h"

enum { BATCH = 3, LONGEST = 512 };
static float complex signal[BATCH * LONGEST], spectrum[BATCH * LONGEST];

static void transform(int length) {
    randomize((float *)signal, 2 * BATCH * length);
    cufftComplex *device = upload(signal, sizeof signal);
    cufftHandle plan;
    MUST(cufftPlan1d(&plan, length, CUFFT_C2C, BATCH));
    MUST(cufftExecC2C(plan, device, device, CUFFT_FORWARD));
    download(spectrum, device, sizeof spectrum);
    for (int i = 0; i < BATCH * length; i++) {
        int frequency = i % length;
        double complex sum = 0;
        for (int t = 0; t < length; t++)
            sum += signal[i - frequency + t] * cexp(-2 * M_PI * I * frequency * t / length);
        expect("real part", i, creal(spectrum[i]), creal(sum), 1e-3);
        expect("imaginary part", i, cimag(spectrum[i]), cimag(sum), 1e-3);
    }
    MUST(cufftDestroy(plan));
    MUST(cudaFree(device));
}

int main(void) {
    transform(LONGEST);
    transform(60);
    transform(149);
}
