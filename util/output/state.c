#include "util/output/state.h"

#include <inttypes.h>
#include <signal.h>

#include "util/isa/x86_operands.h"
#include "util/output/location.h"

#define REGISTERS_ON_A_LINE 3
#define MOST_STACK_LINES 3
#define CALLED_BY " <"
/* Smaller arguments are rarely addresses or flags. */
#define LEAST_HEXADECIMAL 0x10000

bool state_is_selected(const struct session *session, const struct thread_state *state)
{
	const struct selection *selection = &session->options->selection;
	const struct recording *recording = &session->recording;
	uint32_t taken = recording->snapshots.count ? array_last(&recording->snapshots)->number : 0;
	uint64_t until;

	return state->snapshot <= taken &&
	       (!selection->snapshot || selection->snapshot == state->snapshot) &&
	       selection_has_task(selection, state->pid, state->tid, -1) &&
	       selection_has_time(selection, recording->span, state->time, &until);
}

uint32_t state_last_snapshot(const struct session *session)
{
	uint32_t last = 0;

	array_for_each(state, &session->recording.states) {
		if (state_is_selected(session, state))
			last = max_u64(last, state->snapshot);
	}
	return last;
}

static const struct region *region_at(const struct session *session,
				      const struct thread_state *state, uint64_t address)
{
	struct code_view view = machine_view(session->machine, state->pid, state->time);

	return code_view_find(&view, address);
}

const struct region *state_frame_region(const struct session *session,
					const struct thread_state *state,
					const struct state_frame *frame)
{
	return region_at(session, state, state_frame_site(frame));
}

static struct image *frame_image(const struct session *session, const struct thread_state *state,
				 const struct state_frame *frame, uint64_t *offset)
{
	const struct region *region = state_frame_region(session, state, frame);

	*offset = region ? region_offset(region, state_frame_site(frame)) : frame->address;
	return region ? region->image : NULL;
}

static bool is_memory_fault(const struct thread_state *state)
{
	return (state->signal == SIGSEGV || state->signal == SIGBUS) && state->signal_code > 0;
}

static bool find_fault_address(const struct session *session, const struct thread_state *state,
			       uint64_t *address)
{
	uint64_t pc = state->registers[STATE_PC];

	if (!is_memory_fault(state))
		return false;
	*address = x86_is_canonical(pc) ? state->fault_address : pc;
	if (state->signal_code != SI_KERNEL || *address)
		return true;

	const struct region *region = region_at(session, state, pc);
	const uint8_t *code;
	size_t size = region ? image_code(region->image, region_offset(region, pc), &code) : 0;

	return size && x86_refused_address(code, size, pc, state->registers, address);
}

static const char *fault_cause(const struct thread_state *state, uint64_t address)
{
	if (state->signal_code == SI_KERNEL)
		return x86_is_canonical(address) ? "misaligned" : "not canonical";
	if (state->signal == SIGBUS)
		return state->signal_code == BUS_ADRALN ? "misaligned" : "no memory behind it";
	return state->signal_code == SEGV_MAPERR ? "not mapped" : "access denied";
}

static uint64_t argument_of(const struct thread_state *state, unsigned int index)
{
	return state->registers[x86_system_call_register(index)];
}

static void write_system_call(struct output *output, const struct thread_state *state)
{
	struct system_call call = x86_system_call(state->system_call);

	if (call.name)
		output_printf(output, "%s(", call.name);
	else
		output_printf(output, "syscall_%" PRId64 "(", state->system_call);
	for (unsigned int i = 0; i < call.argument_count; i++) {
		uint64_t value = argument_of(state, i);

		output_string(output, i ? ", " : "");
		if (value == UINT32_MAX || value == UINT64_MAX)
			output_string(output, "-1");
		else
			output_printf(output, value < LEAST_HEXADECIMAL ? "%" PRIu64 : "0x%" PRIx64,
				      value);
	}
	output_char(output, ')');
}

void state_write_activity(struct output *output, const struct session *session,
			  const struct thread_state *state)
{
	uint64_t address;

	if (state->signal)
		output_printf(output, "died of %s", signal_name(state->signal).text);
	if (find_fault_address(session, state, &address))
		output_printf(output, " at address 0x%" PRIx64 " (%s)", address,
			      fault_cause(state, address));
	if (state->system_call >= 0) {
		output_string(output, state->signal ? " while in " : "waits in ");
		write_system_call(output, state);
	} else if (!state->signal) {
		output_string(output, "runs");
	}
}

static const char *register_name(unsigned int number)
{
	if (number < STATE_GENERAL_REGISTERS)
		return x86_register_name(number);
	return number == STATE_PC ? "rip" : "rflags";
}

void state_write_registers(struct output *output, const struct thread_state *state, int indent)
{
	for (unsigned int i = 0; i < STATE_REGISTERS; i++)
		output_printf(output, "%*s%-6s 0x%016" PRIx64 "%s",
			      i % REGISTERS_ON_A_LINE ? 3 : indent, "", register_name(i),
			      state->registers[i], (i + 1) % REGISTERS_ON_A_LINE ? "" : "\n");
}

struct stack_text {
	struct output *output;
	const struct text_style *style;
	size_t indent, width;
	size_t column; /* 0 before the first function */
	unsigned int breaks;
};

static void write_function(struct stack_text *text, const char *name, uint64_t count)
{
	AUTO_FREE char *label =
		count > 1 ? xasprintf("%s x%s", name, format_count(count).text) : xstrdup(name);
	size_t room = text->width - text->indent - strlen(CALLED_BY);

	if (text->breaks == MOST_STACK_LINES)
		return;
	if (text->column) {
		output_string(text->output, CALLED_BY);
		text->column += strlen(CALLED_BY);
	}
	if (text->column && text->column + strlen(label) > room) {
		if (++text->breaks == MOST_STACK_LINES) {
			output_printf(text->output, " %s", style_ellipsis(text->style));
			return;
		}
		output_char(text->output, '\n');
		text->column = 0;
	}
	output_printf(text->output, "%*s", text->column ? 1 : (int)text->indent, "");
	text->column += 1 + output_fitted(text->output, label, room, text->style);
}

void state_write_stack(struct output *output, const struct session *session,
		       const struct thread_state *state, const struct text_style *style, int indent)
{
	struct stack_text text = {
		.output = output, .style = style, .indent = indent, .width = style->width
	};
	AUTO_FREE char *name = xstrdup("");
	uint64_t count = 0;

	array_for_each(frame, &state->frames) {
		uint64_t offset;
		struct image *image = frame_image(session, state, frame, &offset);
		struct location location = image_locate(image, offset);

		location.offset = 0;

		char *next = location_label(location);

		if (count && strcmp(name, next) != 0) {
			write_function(&text, name, count);
			count = 0;
		}
		free(name);
		name = next;
		count += frame->count;
	}
	write_function(&text, name, count);
	if (!state->is_whole_stack)
		write_function(&text, "?", 1);
	output_char(output, '\n');
}

static void fields_system_call(struct fields *fields, const struct thread_state *state)
{
	struct system_call call = x86_system_call(state->system_call);

	if (state->system_call < 0) {
		fields_null(fields, "system_call");
		return;
	}
	fields_open(fields, "system_call", '{');
	fields_number(fields, "number", state->system_call);
	fields_string(fields, "name", call.name);
	fields_open(fields, "arguments", '[');
	for (unsigned int i = 0; i < call.argument_count; i++)
		fields_hex(fields, NULL, argument_of(state, i));
	fields_close(fields, ']');
	fields_close(fields, '}');
}

void fields_state(struct fields *fields, const struct session *session,
		  const struct thread_state *state)
{
	uint64_t address;

	fields_optional(fields, "snapshot", state->snapshot, state->snapshot);
	fields_optional(fields, "signal", state->signal, state->signal);
	if (find_fault_address(session, state, &address))
		fields_hex(fields, "fault_address", address);
	else
		fields_null(fields, "fault_address");
	fields_system_call(fields, state);
	fields_open(fields, "registers", '{');
	for (unsigned int i = 0; i < STATE_REGISTERS; i++)
		fields_hex(fields, register_name(i), state->registers[i]);
	fields_close(fields, '}');
}

static void fields_stack(struct fields *fields, const struct session *session,
			 const struct thread_state *state)
{
	fields_bool(fields, "whole_stack", state->is_whole_stack);
	fields_open(fields, "stack", '[');
	array_for_each(frame, &state->frames) {
		uint64_t offset;
		struct image *image = frame_image(session, state, frame, &offset);

		fields_open_row(fields);
		fields_location(fields, image_locate(image, offset));
		fields_number(fields, "count", frame->count);
		fields_close_row(fields);
	}
	fields_close(fields, ']');
}

void fields_states(struct fields *fields, const struct session *session)
{
	array_for_each(state, &session->recording.states) {
		if (!state_is_selected(session, state))
			continue;
		if (fields->separate)
			fields_break(fields, 2);
		fields_open_row(fields);
		fields_number(fields, "pid", state->pid);
		fields_number(fields, "tid", state->tid);
		fields_number(fields, "time_ns", state->time);
		fields_state(fields, session, state);
		fields_stack(fields, session, state);
		fields_close_row(fields);
	}
}
