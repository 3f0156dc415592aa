#include "ipsec/vici_message.h"

#include <string.h>

enum element {
    SECTION_START = 1,
    SECTION_END,
    KEY_VALUE,
    LIST_START,
    LIST_ITEM,
    LIST_END,
};

enum { DEPTH_MAX = 16 };

static void put_byte(GByteArray *message, uint8_t byte)
{
    g_byte_array_append(message, &byte, 1);
}

static void put_named(GByteArray *message, enum element element, const char *name)
{
    size_t size = strlen(name);
    g_assert(size <= VICI_NAME_MAX);
    put_byte(message, element);
    put_byte(message, (uint8_t)size);
    g_byte_array_append(message, (const uint8_t *)name, (unsigned)size);
}

static void put_value(GByteArray *message, const void *bytes, size_t size)
{
    g_assert(size <= VICI_VALUE_MAX);
    put_byte(message, (uint8_t)(size >> 8));
    put_byte(message, (uint8_t)size);
    g_byte_array_append(message, bytes, (unsigned)size);
}

void vici_open_section(GByteArray *message, const char *name)
{
    put_named(message, SECTION_START, name);
}

void vici_close_section(GByteArray *message)
{
    put_byte(message, SECTION_END);
}

void vici_open_list(GByteArray *message, const char *name)
{
    put_named(message, LIST_START, name);
}

void vici_put_item_bytes(GByteArray *message, const void *bytes, size_t size)
{
    put_byte(message, LIST_ITEM);
    put_value(message, bytes, size);
}

void vici_put_item(GByteArray *message, const char *text)
{
    vici_put_item_bytes(message, text, strlen(text));
}

void vici_close_list(GByteArray *message)
{
    put_byte(message, LIST_END);
}

void vici_put_bytes(GByteArray *message, const char *name, const void *bytes, size_t size)
{
    put_named(message, KEY_VALUE, name);
    put_value(message, bytes, size);
}

void vici_put(GByteArray *message, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    vici_put_bytes(message, name, text, strlen(text));
}

struct reader {
    const uint8_t *bytes;
    size_t size, position;
};

/* Reads a string that follows its length, which is `width` bytes wide. */
static bool take_string(struct reader *reader, size_t width, char **string, size_t *size)
{
    if (reader->size - reader->position < width)
        return false;
    size_t length = 0;
    for (size_t i = 0; i < width; i++)
        length = length << 8 | reader->bytes[reader->position++];
    if (reader->size - reader->position < length)
        return false;
    *string = memcpy(g_malloc0(length + 1), reader->bytes + reader->position, length);
    *size = length;
    reader->position += length;
    return true;
}

static bool take_node(struct reader *reader, enum element element, struct vici_node *node)
{
    bool named = element != LIST_ITEM;
    bool valued = element == LIST_ITEM || element == KEY_VALUE;
    return (!named || take_string(reader, 1, &node->name, &(size_t){0})) &&
           (!valued || take_string(reader, 2, &node->text, &node->size));
}

static bool take_tree(struct reader *reader, struct vici_node *root)
{
    struct vici_node **tails[DEPTH_MAX] = {&root->first}; /* where each open level goes on */
    size_t depth = 0;
    bool in_list = false;

    while (reader->position < reader->size) {
        enum element element = reader->bytes[reader->position++];
        if (element < SECTION_START || element > LIST_END ||
            in_list != (element == LIST_ITEM || element == LIST_END))
            return false;

        if (element == SECTION_END || element == LIST_END) {
            if (depth-- == 0)
                return false;
            in_list = false;
            continue;
        }
        struct vici_node *node = g_new0(struct vici_node, 1);
        *tails[depth] = node;
        tails[depth] = &node->next;
        if (!take_node(reader, element, node))
            return false;
        if (element == SECTION_START || element == LIST_START) {
            if (++depth == DEPTH_MAX)
                return false;
            tails[depth] = &node->first;
            in_list = element == LIST_START;
        }
    }
    return depth == 0;
}

struct vici_node *vici_parse(const uint8_t *bytes, size_t size)
{
    struct reader reader = {.bytes = bytes, .size = size};
    struct vici_node *root = g_new0(struct vici_node, 1);
    if (take_tree(&reader, root))
        return root;
    vici_node_free(root);
    return NULL;
}

void vici_node_free(struct vici_node *root)
{
    /* Rotating each first child up makes the tree a list, which needs no stack. */
    while (root != NULL) {
        struct vici_node *successor = root->first;
        if (successor != NULL) {
            root->first = successor->next;
            successor->next = root;
        } else {
            successor = root->next;
            g_free(root->name);
            g_free(root->text);
            g_free(root);
        }
        root = successor;
    }
}

const struct vici_node *vici_first(const struct vici_node *parent)
{
    return parent != NULL ? parent->first : NULL;
}

const struct vici_node *vici_find(const struct vici_node *parent, const char *name)
{
    const struct vici_node *node = vici_first(parent);
    while (node != NULL && g_strcmp0(node->name, name) != 0)
        node = node->next;
    return node;
}

const char *vici_text(const struct vici_node *parent, const char *name)
{
    const struct vici_node *node = vici_find(parent, name);
    return node != NULL && node->text != NULL ? node->text : "";
}

uint64_t vici_number(const struct vici_node *parent, const char *name, unsigned base)
{
    return g_ascii_strtoull(vici_text(parent, name), NULL, base);
}
