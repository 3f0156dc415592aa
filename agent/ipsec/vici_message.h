/* The messages of VICI, strongSwan's control protocol: trees of sections, lists and values. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { VICI_NAME_MAX = UINT8_MAX, VICI_VALUE_MAX = UINT16_MAX };

/* Writing. A name or a value beyond the limits above is a programming error. */
void vici_open_section(GByteArray *message, const char *name);
void vici_close_section(GByteArray *message);
void vici_open_list(GByteArray *message, const char *name);
void vici_put_item(GByteArray *message, const char *text);
void vici_put_item_bytes(GByteArray *message, const void *bytes, size_t size);
void vici_close_list(GByteArray *message);
void vici_put_bytes(GByteArray *message, const char *name, const void *bytes, size_t size);
void vici_put(GByteArray *message, const char *name, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Reading. A section's children have names; a list's have none. */
struct vici_node {
    char *name;
    char *text;  /* NULL for a section or a list */
    size_t size; /* of the text, which may hold NULs */
    struct vici_node *first, *next;
};

#define vici_each(node, parent)                                                                    \
    for (const struct vici_node *(node) = vici_first(parent); (node) != NULL; (node) = (node)->next)

/* Gives the root section, or NULL if the message is malformed. */
struct vici_node *vici_parse(const uint8_t *bytes, size_t size);
void vici_node_free(struct vici_node *root);

/* `parent` may be NULL. What is absent reads as NULL, as "" or as 0. */
const struct vici_node *vici_first(const struct vici_node *parent);
const struct vici_node *vici_find(const struct vici_node *parent, const char *name);
const char *vici_text(const struct vici_node *parent, const char *name);
uint64_t vici_number(const struct vici_node *parent, const char *name, unsigned base);
