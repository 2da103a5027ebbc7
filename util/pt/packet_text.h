/* Intel PT packets for people, with the names that perf gives them. */
#pragma once

#include "util/pt/packet.h"

/* Returned by value, so that pt_packet_describe(...).text can stand in an argument list. */
struct pt_packet_text {
	char text[96];
};

const char *pt_packet_name(enum pt_packet_type type);
/* What @packet says, or "". An IP is shown whole, by way of *@last_ip, which this keeps. */
struct pt_packet_text pt_packet_describe(const struct pt_packet *packet, uint64_t *last_ip);
