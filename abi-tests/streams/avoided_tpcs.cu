/* A stream's mask of TPCs to avoid. */
// test: ferrule-only the mask is Ferrule's own
#include "check.h"

#include <ferrule.h>
#include <set>

__global__ void note_sm(unsigned *sms) { asm("mov.u32 %0, %%smid;" : "=r"(sms[blockIdx.x])); }

static size_t tpcs_used(cudaStream_t stream)
{
    DeviceArray<unsigned> sms(4096);
    note_sm<<<sms.count, 1, 0, stream>>>(sms.data);
    std::set<unsigned> tpcs;
    for (unsigned sm : sms.read()) tpcs.insert(sm / 2);
    return tpcs.size();
}

int main()
{
    cudaStream_t masked, plain;
    int sms;
    MUST(cudaStreamCreate(&masked));
    MUST(cudaStreamCreate(&plain));
    MUST(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));

    uint32_t mask[4] = {}, back[5];
    for (int tpc = 0; tpc < sms / 2; tpc++) mask[tpc / 32] |= 1u << tpc % 32;
    number("avoid_all", ferruleStreamSetAvoidedTpcs(masked, mask, 4));
    mask[0] &= ~7u;
    number("avoid_all_but_three", ferruleStreamSetAvoidedTpcs(masked, mask, 4));
    ferruleStreamGetAvoidedTpcs(masked, back, 5);
    truth("read_back", back[0] == mask[0] && back[1] == mask[1] && back[4] == 0);
    truth("masked_stream_keeps_to_them", tpcs_used(masked) <= 3);
    truth("other_stream_does_not", tpcs_used(plain) > 3);
    mask[3] = 1u << 31;
    number("avoid_absent_tpc", ferruleStreamSetAvoidedTpcs(masked, mask, 4));
    number("clear", ferruleStreamSetAvoidedTpcs(masked, nullptr, 0));
    truth("cleared", tpcs_used(masked) > 3);
}
