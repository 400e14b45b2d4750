/* Other launchers' options that do nothing here: the harmless ones, those for reports, and the refused ones. */
#include "orte/tools/mpirun/options.h"

#define NO_DEBUGGER                                                                                                    \
    "Opaline starts no debugger; use --stop-in-init and attach, or run mpirun -n 1 gdb ./program : -n 3 ./program"
#define NO_SERVER                                                                                                      \
    "Opaline has no server that outlasts a job, and no interface for tools; run each job with its own mpirun"

const mpirun_option_t mpirun_unsupported_options[] = {
    /* These ask for what happens anyway, or tune parts of a launcher that ours does not have. */
    {.names = "report-state-on-timeout,get-stack-traces,noprefix,enable-mpirun-prefix,novm,do-not-resolve,use-regexp"},
    {.names = "v,verbose,d,debug-devel,debug-daemons,debug-daemons-file,leave-session-attached,no-ready-msg,set-sid"},
    {.names = "fwd-mpirun-port,enable-instant-on-support,hetero-nodes,no-app-prefix"},
    {.names = "tmpdir,personality,cartofile,cf,pmix-prefix,app-pmix-prefix,gpu-support", .values = "VALUE"},
    {.names = "soft,arch,file,memory-alloc-kinds", .values = "VALUE"},
    {.names = "disable-x,disable-hostname-propagation,hybrid-hosts,pmi-port,silent-abort,ordered-output,noconf"},
    {.names = "pmi-aggregate,pmi-noaggregate,rdma,RDMA,dapl,DAPL,ib,IB,tmi,TMI,psm,PSM,psm2,PSM2,ofi,OFI"},
    {.names = "topolib,demux,localhost,pmi-connect,branch-count", .values = "VALUE"},

    {"show-progress", .notice = "--mca plm_base_verbose 1 shows each step of a launch"},
    {"display-topo,display-diffable-map,output-proctable",
     .notice = "--display-map shows where the ranks go, and lstopo shows a host"},
    {"display-comm,display-comm-finalize,prot", .notice = "--mca btl_base_verbose 1 shows the transports"},
    {"print-all-exitcodes", .notice = "mpirun names the first rank that fails, and exits with its status"},
    {"aps,mps,stats,trace-pt2pt,trace-collectives,trace-imbalance", .notice = "--profile DIRECTORY profiles the job"},

    {"debug,debugger,tv,gdb,gdba,gdb-args,gdb-ia,stop-on-exec,stop-in-app", .refusal = NO_DEBUGGER},
    {"dvm,hnp,system-server,keepalive,singleton,report-uri,report-events", .refusal = NO_SERVER},
    {"ompi-server,nameserver",
     .refusal =
         "Opaline shares published names only among the jobs of one mpirun; pass a port's name in a file instead"},
    {"continuous,max-restarts",
     .refusal = "Opaline restarts no rank; with --with-ft ulfm the job goes on, and may spawn a replacement"},
    {"xml,xml-file", .refusal = "Opaline writes no XML; --tag-output marks each line with its rank and stream"},
    {"xterm", .refusal = "Opaline opens no windows; run xterm -e ./program as the program"},
    {"enable-x", .refusal = "Opaline's logins forward no X11; use -x DISPLAY with a display that the hosts can reach"},
    {"preload-binary,s,preload-files",
     .refusal =
         "Opaline copies no files to other hosts; use a shared file system, or copy them first with sbcast or scp"},
    {"set-cwd-to-session-dir", .refusal = "a job has no session directory; name a directory with --wdir"},
    {"index-argv-by-rank", .refusal = "Opaline leaves argv[0] alone; the variable OMPI_COMM_WORLD_RANK has the rank"},
    {"launch-agent",
     .refusal = "Opaline starts its own orted; --prefix says where that is, and plm_rsh_agent may wrap the login"},
    {"add-host,add-hostfile,max-vm-size",
     .refusal = "Opaline starts a daemon on just the job's hosts; name those with --host or --hostfile"},
    {"pset", .refusal = "Opaline takes no names for process sets; tell programs apart by the attribute MPI_APPNUM"},
    {"rankmap,order-nodes",
     .refusal = "Opaline takes hosts as they are listed; write one for each rank in a file, and add --map-by seq"},
    {"gpus-per-proc",
     .refusal =
         "Opaline assigns no GPUs; set CUDA_VISIBLE_DEVICES from MPI_LOCALRANKID in a script around the program"},
    {"gtool,gtoolfile",
     .refusal =
         "Opaline starts no tools; put the tool before the program, as in -n 1 valgrind ./program : -n 3 ./program"},
    {"umask,gumask",
     .refusal = "ranks get the umask of mpirun or of their login; run umask in a script around the program"},
    {"ilp64", .refusal = "Opaline has no library for Fortran with 8-byte integers; build with the default integer"},
    {0},
};
