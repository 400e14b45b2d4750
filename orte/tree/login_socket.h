/* Looks at the TCP connection of the ssh login in which this daemon runs, as Linux shows it in /proc/net. */
#ifndef ORTE_TREE_LOGIN_SOCKET_H
#define ORTE_TREE_LOGIN_SOCKET_H

#include "opal/util/base.h"

/* Whether the host that has logged in has acknowledged all that sshd has sent it. It is false if that is not known. */
bool orte_login_is_acknowledged(void);

#endif
