/* Preloaded, it registers memory without the right to read it remotely, so that the device fails a request. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
    __typeof__(ibv_reg_mr_iova2) *real = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), "ibv_reg_mr_iova2");
    return real(pd, addr, length, iova, access & ~(unsigned)IBV_ACCESS_REMOTE_READ);
}
