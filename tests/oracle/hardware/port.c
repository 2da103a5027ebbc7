#include "tests/oracle/hardware/port.h"

#include "tests/oracle/tool.h"

#define SHORT_TNT_BITS 6
#define LONG_TNT_BITS 47
#define TSC_PER_MTC (TSC_PER_CRYSTAL_TICK << MTC_PERIOD)
#define WORD_SIZE 8
#define TURBO_RATIO 36

void port_init(struct port *port, const struct port_options *options, struct random *random)
{
	struct pt_config config;

	*port = (struct port){ .options = *options, .random = random, .ratio = TURBO_RATIO };
	pt_config_init(&config);
	config.begin = port->encoded;
	config.end = port->encoded + sizeof(port->encoded);
	port->encoder = pt_alloc_encoder(&config);
}

void port_deinit(struct port *port)
{
	pt_free_encoder(port->encoder);
	array_deinit(&port->deferred);
	buffer_deinit(&port->trace);
}

static void write_bytes(struct port *port, const uint8_t *bytes, size_t size)
{
	if (port->overflowing)
		return;
	while (port->options.padding && random_one_in(port->random, 8))
		buffer_append(&port->trace, &(uint8_t){ 0 }, 1);
	while (port->options.aligned && port->trace.size % WORD_SIZE &&
	       port->trace.size % WORD_SIZE + size > WORD_SIZE)
		buffer_append(&port->trace, &(uint8_t){ 0 }, 1);
	buffer_append(&port->trace, bytes, size);
}

static void encode(struct port *port, const struct pt_packet *packet)
{
	must_ipt(pt_enc_sync_set(port->encoder, 0), "encoder");
	write_bytes(port, port->encoded, must_ipt(pt_enc_next(port->encoder, packet), "encoder"));
}

static uint64_t cycles_at(const struct port *port, uint64_t tsc)
{
	return tsc * port->ratio / NOMINAL_RATIO;
}

static bool is_cyc_eligible(enum pt_packet_type type)
{
	static const enum pt_packet_type eligible[] = {
		ppt_tnt_8, ppt_tnt_64, ppt_tip, ppt_mtc,  ppt_tip_pge, ppt_tip_pgd, ppt_mode,
		ppt_tsc,   ppt_cbr,    ppt_pip, ppt_vmcs, ppt_ovf,     ppt_ptw,	    ppt_exstop,
	};

	for (size_t i = 0; i < ARRAY_SIZE(eligible); i++) {
		if (type == eligible[i])
			return true;
	}
	return false;
}

static void encode_timed(struct port *port, const struct pt_packet *packet)
{
	uint64_t cycles = cycles_at(port, port->tsc) - cycles_at(port, port->cycles_counted_at);
	bool is_clock = packet->type == ppt_tsc || packet->type == ppt_mtc;

	if (port->options.cyc && (cycles || is_clock) && is_cyc_eligible(packet->type)) {
		encode(port, PACKET(ppt_cyc, .cyc.value = cycles));
		port->cycles_counted_at = port->tsc;
	}
	encode(port, packet);
}

static enum pt_ip_compression compress(struct port *port, uint64_t ip)
{
	uint64_t changed = port->needs_whole_ip ? UINT64_MAX : ip ^ port->last_ip;
	enum pt_ip_compression valid[5];
	size_t count = 0;

	if (!(changed >> 16))
		valid[count++] = pt_ipc_update_16;
	if (!(changed >> 32))
		valid[count++] = pt_ipc_update_32;
	if ((uint64_t)sign_extend(ip, 48) == ip)
		valid[count++] = pt_ipc_sext_48;
	if (!(changed >> 48))
		valid[count++] = pt_ipc_update_48;
	valid[count++] = pt_ipc_full;

	port->last_ip = ip;
	port->needs_whole_ip = false;
	return valid[port->options.loose_addresses ? random_below(port->random, count) : 0];
}

static void encode_ip(struct port *port, enum pt_packet_type type, uint64_t ip)
{
	encode_timed(port, PACKET(type, .ip = { ip ? compress(port, ip) : pt_ipc_suppressed, ip }));
}

void port_flush(struct port *port)
{
	if (!port->outcomes.bit_size)
		return;
	encode_timed(port, PACKET(port->outcomes.bit_size > SHORT_TNT_BITS ? ppt_tnt_64 : ppt_tnt_8,
				  .tnt = port->outcomes));
	array_for_each(ip, &port->deferred)
		encode_ip(port, ppt_tip, *ip);
	port->outcomes = (struct pt_packet_tnt){ 0 };
	port->deferred.count = 0;
}

void port_outcome(struct port *port, bool taken)
{
	port->outcomes.payload = port->outcomes.payload << 1 | taken;
	if (++port->outcomes.bit_size == (port->options.long_tnt ? LONG_TNT_BITS : SHORT_TNT_BITS))
		port_flush(port);
}

void port_deferrable_tip(struct port *port, uint64_t ip)
{
	if (port->options.deferred_tips && port->outcomes.bit_size)
		array_push(&port->deferred, ip);
	else
		port_ip(port, ppt_tip, ip);
}

void port_packet(struct port *port, const struct pt_packet *packet)
{
	port_flush(port);
	encode_timed(port, packet);
}

void port_ip(struct port *port, enum pt_packet_type type, uint64_t ip)
{
	port_flush(port);
	encode_ip(port, type, ip);
}

void port_bytes(struct port *port, const uint8_t *bytes, size_t size)
{
	port_flush(port);
	write_bytes(port, bytes, size);
}

size_t port_psb(struct port *port)
{
	const size_t psb_size = 16;

	port_packet(port, PACKET(ppt_psb));
	port->last_ip = 0;
	/* perf 6.1 cannot read a compressed address here, and no known processor sends one. */
	port->needs_whole_ip = !port->options.loose_addresses;
	return port->trace.size - psb_size;
}

/* An MTC does not force out the TNT bits that wait, so it overtakes them. */
void port_advance(struct port *port, uint64_t ticks)
{
	uint64_t end = port->tsc + ticks;

	for (uint64_t period = port->tsc / TSC_PER_MTC + 1;
	     port->options.mtc && period * TSC_PER_MTC <= end; period++) {
		port->tsc = period * TSC_PER_MTC;
		encode_timed(port, PACKET(ppt_mtc, .mtc.ctc = (uint8_t)period));
	}
	port->tsc = end;
}

void port_skip_to(struct port *port, uint64_t tsc)
{
	port->tsc = port->cycles_counted_at = tsc;
}

void port_timestamp(struct port *port)
{
	if (port->options.tsc)
		port_packet(port, PACKET(ppt_tsc, .tsc.tsc = port->tsc));
	if (port->options.mtc)
		port_packet(port,
			    PACKET(ppt_tma, .tma = { (uint16_t)(port->tsc / TSC_PER_CRYSTAL_TICK),
						     port->tsc % TSC_PER_CRYSTAL_TICK }));
	port_change_frequency(port, port->ratio);
}

void port_change_frequency(struct port *port, uint8_t ratio)
{
	port_packet(port, PACKET(ppt_cbr, .cbr.ratio = ratio));
	port->ratio = ratio;
}
