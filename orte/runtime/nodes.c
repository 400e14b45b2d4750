/* Reads PMIX_ANL_MAP: "(vector,(FIRST NODE,NODES,RANKS ON EACH),...)". Ranks past its end start it again. */
#include "orte/runtime/nodes.h"

#include "opal/proc/proc.h"
#include "orte/runtime/runtime.h"

#include <pmix.h>

typedef struct {
    int64_t first_rank;
    long first_node, nodes, each;
} block_t;

static struct {
    block_t *blocks;
    size_t count;
    int64_t ranks;
    int nodes;
} map;

/* The number after one character, or -1. */
static long next_number(char **text)
{
    char *start = *text + (**text != '\0');
    long number = strtol(start, text, 10);
    return *text == start || number > INT32_MAX / 2 ? -1 : number;
}

static int parse(char *text)
{
    size_t capacity = strlen(text) / strlen("(0,1,1)") + 1;
    long nodes = 0;
    map.blocks = opal_alloc(capacity, sizeof *map.blocks);
    for (text += *text != '\0'; map.ranks < orte_process.size && map.count < capacity && (text = strchr(text, '('));) {
        block_t block = {.first_rank = map.ranks, .first_node = next_number(&text)};
        block.nodes = next_number(&text);
        block.each = next_number(&text);
        if (block.first_node < 0 || block.nodes < 1 || block.each < 1)
            return 0;
        map.blocks[map.count++] = block;
        map.ranks += (int64_t)block.nodes * block.each;
        nodes = OPAL_MAX(nodes, block.first_node + block.nodes);
    }
    return (int)nodes;
}

static void load(void)
{
    static char one_node[] = "(vector,(0,1,1))";
    pmix_value_t *self, *value;
    pmix_info_t optional;
    if (opal_self.node_size == orte_process.size) {
        map.nodes = parse(one_node);
        return;
    }
    if (PMIx_Get(NULL, PMIX_PROCID, NULL, 0, &self) != PMIX_SUCCESS)
        return;
    self->data.proc->rank = PMIX_RANK_WILDCARD;
    PMIx_Info_load(&optional, PMIX_OPTIONAL, NULL, PMIX_BOOL);
    if (PMIx_Get(self->data.proc, PMIX_ANL_MAP, &optional, 1, &value) == PMIX_SUCCESS) {
        map.nodes = value->type == PMIX_STRING && value->data.string ? parse(value->data.string) : 0;
        PMIX_VALUE_RELEASE(value);
    }
    PMIX_VALUE_RELEASE(self);
}

int orte_node_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return map.nodes;
}

int orte_node_of(int rank)
{
    int64_t place = rank % map.ranks;
    size_t low = 0;
    for (size_t high = map.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(map.blocks[middle].first_rank <= place ? &low : &high) = middle;
    }
    return (int)(map.blocks[low].first_node + (place - map.blocks[low].first_rank) / map.blocks[low].each);
}
