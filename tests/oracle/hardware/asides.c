#include "tests/oracle/hardware/asides.h"

#define OPCODE_EXTENDED 0x02
#define OPCODE_BBP 0x63
#define OPCODE_BEP 0x33
#define OPCODE_CFE 0x13
#define OPCODE_EVD 0x53
#define OPCODE_BIP 0x04 /* below its id; outside a block it would be a TNT */
#define BBP_SHORT_ITEMS 0x80
#define BBP_TYPE_REGISTERS 0x01
#define HAS_FUP 0x80
#define PAGE_FAULT_VECTOR 14

static void bind_to(struct port *port, uint64_t ip)
{
	if (ip)
		port_ip(port, ppt_fup, ip);
}

static void send_with_random_payload(struct port *port, const uint8_t *header, size_t header_size,
				     size_t payload_size)
{
	uint64_t payload = random_next(port->random);
	uint8_t packet[16];

	memcpy(packet, header, header_size);
	memcpy(packet + header_size, &payload, payload_size);
	port_bytes(port, packet, header_size + payload_size);
}

void aside_ptwrite(struct port *port, uint64_t ip, uint64_t payload, bool is_wide)
{
	port_packet(port, PACKET(ppt_ptw, .ptw = { payload, is_wide, ip != 0 }));
	bind_to(port, ip);
}

void aside_sleep(struct port *port, uint64_t ip)
{
	if (ip)
		port_packet(port, PACKET(ppt_mwait, .mwait = { .hints = 0x20, .ext = 1 }));
	port_packet(port, PACKET(ppt_pwre, .pwre = { .state = 2 }));
	port_packet(port, PACKET(ppt_exstop, .exstop.ip = ip != 0));
	bind_to(port, ip);
	port_change_frequency(port, random_between(port->random, 8, 48));
	port_packet(port, PACKET(ppt_pwrx, .pwrx = { .deepest = 2, .interrupt = 1 }));
	port_packet(port, PACKET(ppt_mnt, .mnt.payload = random_next(port->random)));
}

static void send_pebs_block(struct port *port)
{
	bool is_short = random_one_in(port->random, 2);
	uint8_t begin[] = { OPCODE_EXTENDED, OPCODE_BBP,
			    (is_short ? BBP_SHORT_ITEMS : 0) | BBP_TYPE_REGISTERS };

	port_bytes(port, begin, sizeof(begin));
	for (uint8_t id = random_below(port->random, 4); id < 18; id += 3) {
		send_with_random_payload(port, &(uint8_t){ id << 3 | OPCODE_BIP }, 1,
					 is_short ? 4 : 8);
		port_advance(port, 20); /* timing packets do not end a block */
	}
}

void aside_pebs_record(struct port *port, uint64_t ip)
{
	uint8_t end[] = { OPCODE_EXTENDED, OPCODE_BEP | (ip ? HAS_FUP : 0) };

	do
		send_pebs_block(port);
	while (random_one_in(port->random, 2));
	port_bytes(port, end, sizeof(end));
	bind_to(port, ip);
}

void aside_flow_event(struct port *port, uint64_t ip, enum flow_event event)
{
	uint8_t fault_address[] = { OPCODE_EXTENDED, OPCODE_EVD, 0 };
	uint8_t packet[] = { OPCODE_EXTENDED, OPCODE_CFE, (ip ? HAS_FUP : 0) | event,
			     PAGE_FAULT_VECTOR };

	if (event == FLOW_EVENT_INTERRUPT)
		send_with_random_payload(port, fault_address, sizeof(fault_address), 8);
	port_bytes(port, packet, sizeof(packet));
	bind_to(port, ip);
}
