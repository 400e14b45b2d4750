/* The component's descriptor: its parameters, its operations, and the handlers of its active messages. */
#include "ompi/mca/pml/ob1/control.h"
#include "ompi/mca/pml/ob1/failure.h"
#include "ompi/mca/pml/ob1/receive.h"
#include "ompi/mca/pml/ob1/send.h"
#include "opal/shmem/cma.h"

ob1_config_t ob1_config;
ob1_vci_t ob1_vcis[OPAL_VCIS];

static const mca_param_t params[] = {
    MCA_SIZE("packet_limit", &ob1_config.packet_limit, "8k", .max = OPAL_AM_BCOPY_MIN, .level = 6,
             .help = "The largest eager message that goes in one fragment"),
    MCA_SIZE("eager_limit", &ob1_config.eager_limit, "64k", .max = 1 << 30, .level = 4,
             .help = "The largest message that is sent before its receive is posted. Unless this is set, a transport "
                     "from outside Opaline uses its own limit",
             .alias = "btl_tcp_eager_limit"),
    MCA_SIZE("node_eager_limit", &ob1_config.node_eager_limit, "64k", .max = 1 << 30, .level = 4,
             .help = "The same within a node, and at most eager_limit; 64k or more is raised to an eighth of "
                     "btl_sm_wide_ring for a peer that has such a ring",
             .alias = "btl_sm_eager_limit"),
    MCA_SIZE("rdma_eager_limit", &ob1_config.rdma_eager_limit, "16k", .max = 1 << 30, .level = 4,
             .help = "The same over RDMA, and at most eager_limit"),
    MCA_CHOICE("long_way", &opal_cma_config.method, "auto", "packets,halves,read,uncached,auto", .level = 6,
               .help = "How a message above the eager limit crosses a node: in fragments through shared memory, by "
                       "CMA with each side copying half, by CMA with the receiver copying all, in fragments that the "
                       "receiver stores past its caches, or as the transport sees fit"),
    MCA_SIZE("eager_budget", &ob1_config.budget, "2m", .level = 4,
             .help = "Bytes of one sender's messages that a rank holds before their receives are posted; past this, "
                     "only envelopes come. It is counted for each VCI. With 0, every send waits for its receive"),
    MCA_SIZE("extra_budget", &ob1_config.extra_budget, "128m", .level = 4,
             .help = "Further bytes that a rank holds for all its senders together, when both it and they are blocked"),
    MCA_SIZE("fragment", &opal_cma_config.fragment, "64k", .min = 1024, .level = 6,
             .help = "The largest fragment that is copied; shorter messages use smaller ones, to overlap the copies"),
    MCA_LIVE_INT("patience", &opal_cma_config.patience_us, "100", .level = 6,
                 .help = "Microseconds that a receiver waits for the data of a sender on its node, before it fetches "
                         "the data itself; an oversubscribed node allows this for each rank"),
    {0},
};

static void start(void)
{
    opal_am_handlers[OB1_AM_EAGER] = ob1_on_eager;
    opal_am_handlers[OB1_AM_EAGER_HEADER] = ob1_on_eager_header;
    opal_am_handlers[OB1_AM_EAGER_FRAGMENT] = ob1_on_eager_fragment;
    opal_am_handlers[OB1_AM_RTS] = ob1_on_rts;
    opal_am_handlers[OB1_AM_DATA] = ob1_on_data;
    opal_am_handlers[OB1_AM_CONTROL] = ob1_on_control;
    opal_am_placements[OB1_AM_EAGER_FRAGMENT] = ob1_place_eager_fragment;
    opal_am_placements[OB1_AM_DATA] = ob1_place_data;
    opal_btl_on_failure = ob1_on_failure;

    for (int i = 0; i < OPAL_VCIS; i++)
        opal_list_init(&ob1_vcis[i].credit_requesters);
    ob1_protocols_start();
}

static void observe(const ompi_pml_observer_t *observer)
{
    ob1_config.observer = observer;
}

static const ompi_pml_t ops = {
    .send = ob1_send,
    .recv = ob1_recv,
    .isend = ob1_isend,
    .irecv = ob1_irecv,
    .is_flushed = ob1_is_flushed,
    .finish_sends = ob1_finish_sends,
    .finish_receives = ob1_finish_receives,
    .attach = ob1_attach,
    .detach = ob1_detach,
    .try_send = ob1_try_send,
    .send_request = ob1_send_request,
    .hold = ob1_hold,
    .resume = ob1_resume,
    .error_request = ob1_error_request,
    .recv_request = ob1_recv_request,
    .probe = ob1_probe,
    .recv_message = ob1_recv_message,
    .check_source = ob1_check_source,
    .withdraw = ob1_withdraw,
    .review = ob1_review,
    .announce_revocation = ob1_announce_revocation,
    .start = start,
    .list = ob1_list,
    .observe = observe,
};

MCA_COMPONENT(pml, ob1, .help = "Matching and protocols over the btl transports", .priority = 20, .essential = true,
              .params = params, .ops = &ops, .counters = ob1_counters, .events = ob1_events);
