"""A CUDA program that needs only a driver. Tests copy it beside their own scripts."""

import ctypes

PTX = b"""
.version 7.0
.target sm_75
.address_size 64
.entry store(.param .u64 address) {
    .reg .u64 place;
    ld.param.u64 place, [address];
    st.global.u32 [place], 42;
}"""


class Gpu:
    def __init__(self):
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", 0))
        self.word = self.get("cuMemAlloc_v2", ctypes.c_size_t(4))
        self.kernel = self.get("cuModuleGetFunction", self.get("cuModuleLoadData", PTX), b"store")

    def call(self, name, *arguments):
        code = getattr(self.cuda, name)(*arguments)
        assert code == 0, f"{name} gave {code}"

    def get(self, name, *arguments):
        result = ctypes.c_void_p()
        self.call(name, ctypes.byref(result), *arguments)
        return result

    def name(self):
        text = ctypes.create_string_buffer(64)
        self.call("cuDeviceGetName", text, len(text), 0)
        return text.value.decode()

    def store(self, offset=0, stream=None):
        """Queues a store at that many bytes past the word."""
        address = ctypes.c_void_p(self.word.value + offset)
        parameters = ctypes.pointer(ctypes.pointer(address))
        self.call("cuLaunchKernel", self.kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)

    def read(self):
        return self.get("cuMemcpyDtoH_v2", self.word, ctypes.c_size_t(4)).value


if __name__ == "__main__":
    gpu = Gpu()
    gpu.store()
    print(gpu.name(), gpu.read())
