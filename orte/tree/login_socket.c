#include "orte/tree/login_socket.h"

#include "opal/net/address.h"
#include "opal/util/text.h"

#include <stdio.h>

/* The words of SSH_CONNECTION. */
enum { CLIENT_ADDRESS, CLIENT_PORT, SERVER_ADDRESS, SERVER_PORT, CONNECTION_WORDS };

/* A line has "ADDRESS:PORT ADDRESS:PORT STATE UNACKNOWLEDGED:", all in hexadecimal. The state 01 is "established". */
static bool has_line(const char *path, const char *wanted)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return false;

    bool is_found = false;
    char line[256];
    while (!is_found && fgets(line, sizeof line, table))
        is_found = strstr(line, wanted) != NULL;
    fclose(table);
    return is_found;
}

static bool is_acknowledged(const opal_address_t *client, long client_port, long server_port)
{
    /* An address is written as words in the host's byte order. One of IPv4 is the last word of its IPv6 form. */
    uint32_t words[4];
    memcpy(words, client->bytes, sizeof words);
    char *v4 = opal_format(":%04lX %08X:%04lX 01 00000000:", server_port, words[3], client_port);
    char *v6 = opal_format(":%04lX %08X%08X%08X%08X:%04lX 01 00000000:", server_port, words[0], words[1], words[2],
                           words[3], client_port);

    bool is_found = (opal_address_is_v4(client) && has_line("/proc/net/tcp", v4)) || has_line("/proc/net/tcp6", v6);
    free(v4);
    free(v6);
    return is_found;
}

bool orte_login_is_acknowledged(void)
{
    const char *connection = getenv("SSH_CONNECTION");
    opal_strings_t words = {0};
    opal_strings_split(&words, connection ? connection : "", " ");

    opal_address_t client;
    bool result = words.count == CONNECTION_WORDS && opal_address_parse(words.items[CLIENT_ADDRESS], &client) &&
                  is_acknowledged(&client, strtol(words.items[CLIENT_PORT], NULL, 10),
                                  strtol(words.items[SERVER_PORT], NULL, 10));
    opal_strings_free(&words);
    return result;
}
