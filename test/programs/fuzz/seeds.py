"""The first inputs of each target: good ones, and then those that once found a fault."""
import struct


def tcp_frame(am_id, payload, zcopy=False, first=0):
    padding = b"" if zcopy else bytes(-len(payload) % 8)
    return struct.pack("<3Q", first, 2, am_id | zcopy << 8 | len(payload) << 16) + payload + padding


def daemon_frame(kind, *fields, source=0, target=1):
    body = b"".join(struct.pack(">i", field) if isinstance(field, int) else
                    struct.pack(">i", len(field) + 1) + field + b"\0" for field in fields)
    return struct.pack(">4iq", kind, source, target, len(body), 0) + body


PORT = b"opaline-" + b"0123456789abcdef" * 4
WELCOME, HEARTBEAT, LAUNCH = 0, 1, 3

SEEDS = {
    "hostfile": [b"a slots=4 max_slots=8 # c\r\nme@b:2 port=22\n[::1]:3\nA user=x\n", b"a,b:4,u@c:*",
                 "a\nb slots = 0x2".encode("utf-16"), b"\xef\xbb\xbfa\xc2\xa0cpu=2"],
    "rankfile": [b"rank 1=a slot=1:0-2\r\nrank 0=+n1 slot=0-1, 3 # c\nRANK 2 = b\n"],
    "schedulers": [b"a 4 all.q UNDEFINED\nb 2", b"rack[1-2]n[01-03,09],login\n4(x8),1", b"a,b"],
    "command_line": [b"-n 2 -x A=b --mca btl self,sm --map-by ppr:2:socket:PE=2,span a b : -np=1 -env C d -- c",
                     b"--output tag,dir=x:nocopy --display map --bind-to core:overload-allowed --rank-by node:span a",
                     b"-hosts a,b -ppn 2 -genvlist A,B --stdin all --map-by rankfile:file=f:pe-list=1,2 a",
                     b"-genv I_MPI_PIN_DOMAIN [3,c] -n 1 a : -env I_MPI_PIN_PROCESSOR_LIST 0-3 -hosts-group n[1-2] b",
                     b"-binding domain=omp;order=scatter --rtos timeout=1:2,rec=t --append-env A[:] b --unset-env A* a",
                     b"-bind-to user:0+1,2 -map-by core:2 -cpu-bind list:0,1:2 -genv I_MPI_PERHOST all a",
                     b"--timeout 5 --app f", *(bytes([option]) + b" 1 2 a" for option in range(128, 256, 2))],
    "appfile": [b"-n 2 -x A='b c' first \"a\\\"b\" : second\r\n# c\n--host a:2 --wdir /d -env A b third :\n",
                b"-genv A b\n-n 1 \\\n first", b"-x A=b --mca btl self\nbtl = sm\n"],
    "parameters": [b"btl = ^sm,tcp # c\r\n--mca btl_size 4KiB\nOMPI_MCA_mtl='psm2'\nbtl_flg=yes\nio=romio321\nx=0x10"],
    "port_name": [PORT + b",5000,192.0.2.1,2001:db8::1", PORT + b",70536,192.0.2.1"],
    "pmi1_requests": [b"cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=put kvsname=job key=a value=b c\n"
                      b"cmd=barrier_in\ncmd=get kvsname=job key=a\ncmd=lookup_name service=a\ncmd=finalize\n",
                      b"cmd=init pmi_version=1\nmcmd=spawn\ntotspawns=1\nspawnssofar=1\nendcmd\n", b"cmd=abort\n"],
    "pmi1_replies": [b"cmd=response_to_init rc=0\ncmd=maxes keylen_max=64 vallen_max=30\ncmd=my_kvsname kvsname=1.0\n"
                     b"cmd=appnum appnum=-1\ncmd=put_result\ncmd=put_result rc=0 msg=all is well\ncmd=barrier_out\n"
                     b"cmd=get_result value=4:00f\ncmd=get_result rc=0 value=f12ab\ncmd=finalize_ack\n"],
    "node_map": [b"\x10(vector,(0,2,3),(2,1,1))", b"\x02( vector, (0,4,2) )",
                 b"\xff(vector,(0,2147483647,2147483647))"],
    "tcp_frames": [bytes([way]) + tcp_frame(8, b"abc") + tcp_frame(255, b"") + tcp_frame(9, b"") +
                   tcp_frame(10, bytes(range(99)), True, 7) +
                   tcp_frame(8, b"12345", True) + tcp_frame(9, bytes(40)) for way in (0, 5, 254)],
    "tcp_handshake": [bytes([way]) + changes for way in (0, 5, 26, 63) for changes in (b"", bytes(64) + b"\1")],
    "daemon_wire": [bytes([way]) + b"Welcome!\r\nno newline" for way in range(12)] + [b"\2opaline-daemon 0.2.0/1 a\n"],
    "daemon_frames": [b"\x10" + daemon_frame(WELCOME, 1, 60, 1, 0, b"a") + daemon_frame(HEARTBEAT, 1),
                      b"\x21" + daemon_frame(12, b"text", source=5, target=0) + daemon_frame(8, target=-1),
                      b"\x020.2.0/1 a\n", b"\x03\x00\x00",
                      b"\x20" + daemon_frame(LAUNCH, 1, 0, 0, 0, 0, 0, 0),
                      b"\x20" + daemon_frame(WELCOME, 1, 25, 0, 0, 0),
                      b"\x20" + daemon_frame(WELCOME, 1, 2 ** 31 - 1, 0, 0, b"a"),
                      b"\x20" + daemon_frame(4, 0, 3, 7, 7, -1, 1, b"0-3", target=-2),
                      b"\x21" + daemon_frame(WELCOME, 0, 0, 0, 0, b"a"),
                      b"\x21" + daemon_frame(12, source=2 ** 31 - 1)],
}
