/* The layout is that of LMDB's data format 1, on a 64-bit little-endian machine. */
#include "store/lmdb/soundness.h"

#include <fcntl.h>
#include <glib.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/base/bytes.h"

#define MAGIC UINT32_C(0xBEEFC0DE)
#define NO_PAGE UINT64_MAX

enum {
    DATA_FORMAT = 1,
    LEAST_PAGE_SIZE = 512,
    PAGE_SIZE_LIMIT = 32768,
    DEPTH_LIMIT = 16,
    /* LMDB is allowed to have lost track of a few. */
    LOST_PAGE_ALLOWANCE = 1024,

    PAGE_HEAD_SIZE = 16,
    PAGE_BRANCH = 1,
    PAGE_LEAF = 2,
    PAGE_OVERFLOW = 4,
    PAGE_META = 8,

    NODE_HEAD_SIZE = 8,
    NODE_OVERFLOWS = 1,
    NODE_TREE = 2,

    TREE_SIZE = 48,
    META_TREES = PAGE_HEAD_SIZE + 24,
    META_LAST_PAGE = META_TREES + 2 * TREE_SIZE,
    META_TRANSACTION = META_LAST_PAGE + 8,
    META_SIZE = META_TRANSACTION + 8,
};

enum tree_kind {
    TREE_OF_FREE_PAGES,
    TREE_OF_TREES,
    TREE_OF_VALUES
};

/* A page to look at. Its keys are at least `low` and below `high`, where those are given. */
struct visit {
    uint64_t page;
    enum tree_kind tree;
    unsigned height; /* 1 for a leaf. */
    GBytes *low;
    GBytes *high;
};

struct node {
    struct slice key;
    uint16_t flags;
    uint64_t number; /* A branch's child, or the size of a leaf's value. */
    struct slice stored;
};

struct walk {
    int descriptor;
    size_t page_size;
    uint64_t file_size;
    uint64_t page_count;
    uint64_t claimed;
    uint8_t *claims; /* A bit for each page. */
    GQueue visits;
};

static bool read_at(const struct walk *walk, uint64_t page, void *bytes, size_t size, size_t offset)
{
    return pread(walk->descriptor, bytes, size, (off_t)(page * walk->page_size + offset)) ==
           (ssize_t)size;
}

/* Every page has one use at most. */
static bool claim(struct walk *walk, uint64_t first, uint64_t count)
{
    if (first < 2 || first >= walk->page_count || count > walk->page_count - first)
        return false;
    for (uint64_t page = first; page < first + count; page++) {
        uint8_t bit = (uint8_t)(1U << page % 8);
        if ((walk->claims[page / 8] & bit) != 0)
            return false;
        walk->claims[page / 8] |= bit;
    }
    walk->claimed += count;
    return true;
}

static void free_visit(void *item)
{
    struct visit *visit = item;
    g_bytes_unref(visit->low);
    g_bytes_unref(visit->high);
    g_free(visit);
}

static bool add_tree(struct walk *walk, const uint8_t *tree, enum tree_kind kind)
{
    struct visit root = {.page = load_u64(tree + 40), .tree = kind, .height = load_u16(tree + 6)};
    if (load_u16(tree + 4) != (kind == TREE_OF_FREE_PAGES ? MDB_INTEGERKEY : 0) ||
        root.height > DEPTH_LIMIT || (root.page == NO_PAGE) != (root.height == 0))
        return false;
    if (root.height > 0)
        g_queue_push_head(&walk->visits, g_memdup2(&root, sizeof root));
    return true;
}

static bool claim_listed(struct walk *walk, struct slice list)
{
    struct reader reader = reader_of(list);
    for (uint64_t count = read_u64(&reader); count > 0 && !reader.failed; count--) {
        if (!claim(walk, read_u64(&reader), 1))
            return false;
    }
    return !reader.failed;
}

static bool check_overflow(struct walk *walk, const struct node *node, enum tree_kind tree)
{
    uint64_t page = load_u64(node->stored.bytes);
    uint8_t head[PAGE_HEAD_SIZE];
    if (page >= walk->page_count || !read_at(walk, page, head, sizeof head, 0))
        return false;
    uint64_t size = (uint64_t)load_u32(head + 12) * walk->page_size;
    if (load_u64(head) != page || load_u16(head + 10) != PAGE_OVERFLOW ||
        PAGE_HEAD_SIZE + node->number > size || page * walk->page_size + size > walk->file_size ||
        !claim(walk, page, load_u32(head + 12)))
        return false;
    if (tree != TREE_OF_FREE_PAGES)
        return true;
    g_autofree uint8_t *list = g_malloc(node->number);
    return read_at(walk, page, list, node->number, PAGE_HEAD_SIZE) &&
           claim_listed(walk, (struct slice){list, node->number});
}

static bool check_value(struct walk *walk, const struct node *node, enum tree_kind tree)
{
    if (tree == TREE_OF_TREES)
        return node->flags == NODE_TREE && node->number == TREE_SIZE &&
               add_tree(walk, node->stored.bytes, TREE_OF_VALUES);
    if (node->flags == NODE_OVERFLOWS)
        return check_overflow(walk, node, tree);
    return node->flags == 0 && (tree != TREE_OF_FREE_PAGES || claim_listed(walk, node->stored));
}

/* The nodes fill the end of the page exactly. */
static bool read_nodes(const struct walk *walk, const uint8_t *page, bool leaf, GArray *nodes)
{
    size_t lower = load_u16(page + 12);
    size_t upper = load_u16(page + 14);
    size_t used = 0;
    if (lower <= PAGE_HEAD_SIZE || lower % 2 != 0 || lower > upper || upper > walk->page_size)
        return false;
    for (size_t place = PAGE_HEAD_SIZE; place < lower; place += 2) {
        size_t offset = load_u16(page + place);
        if (offset < upper || offset > walk->page_size || offset % 2 != 0)
            return false;
        struct reader reader = reader_of((struct slice){page + offset, walk->page_size - offset});
        struct node node = {.number = read_u32(&reader)};
        node.flags = read_u16(&reader);
        node.key = read_slice(&reader, read_u16(&reader));
        if (leaf)
            node.stored = read_slice(&reader, node.flags == NODE_OVERFLOWS ? 8 : node.number);
        else
            node.number |= (uint64_t)node.flags << 32;
        if (reader.failed)
            return false;
        used += (NODE_HEAD_SIZE + node.key.size + node.stored.size + 1) & ~(size_t)1;
        g_array_append_val(nodes, node);
    }
    return used == walk->page_size - upper;
}

/* In a form that g_bytes_compare puts in the tree's order. */
static GBytes *sortable(struct slice key, enum tree_kind tree)
{
    uint8_t number[sizeof(uint64_t)];
    if (tree != TREE_OF_FREE_PAGES || key.size != sizeof number)
        return g_bytes_new(key.bytes, key.size);
    store_be64(number, load_u64(key.bytes));
    return g_bytes_new(number, sizeof number);
}

static void release_bound(void *bound)
{
    g_bytes_unref(bound);
}

static GBytes *retain_bound(GBytes *bound)
{
    return bound != NULL ? g_bytes_ref(bound) : NULL;
}

/* The visit's own bounds, with the keys between them; NULL if they are out of order. A branch's
 * first key means nothing. */
static GPtrArray *list_bounds(const struct visit *visit, const GArray *nodes)
{
    g_autoptr(GPtrArray) bounds = g_ptr_array_new_with_free_func(release_bound);
    GBytes *last = visit->low;
    g_ptr_array_add(bounds, retain_bound(last));
    for (unsigned index = visit->height > 1; index < nodes->len; index++) {
        GBytes *key = sortable(g_array_index(nodes, struct node, index).key, visit->tree);
        g_ptr_array_add(bounds, key);
        if (last != NULL && g_bytes_compare(last, key) >= (index == 0))
            return NULL;
        last = key;
    }
    g_ptr_array_add(bounds, retain_bound(visit->high));
    bool below = last == NULL || visit->high == NULL || g_bytes_compare(last, visit->high) < 0;
    return below ? g_steal_pointer(&bounds) : NULL;
}

/* One read after another would take minutes on a long queue that is not in memory. */
static void read_ahead(const struct walk *walk, const GArray *nodes)
{
    for (unsigned index = 0; index < nodes->len; index++) {
        const struct node *node = &g_array_index(nodes, struct node, index);
        if (node->flags == NODE_OVERFLOWS && load_u64(node->stored.bytes) < walk->page_count)
            posix_fadvise(walk->descriptor, (off_t)(load_u64(node->stored.bytes) * walk->page_size),
                          PAGE_HEAD_SIZE, POSIX_FADV_WILLNEED);
    }
}

static bool check_page(struct walk *walk, const struct visit *visit, uint8_t *page)
{
    bool leaf = visit->height == 1;
    g_autoptr(GArray) nodes = g_array_new(FALSE, FALSE, sizeof(struct node));
    if (!claim(walk, visit->page, 1) || !read_at(walk, visit->page, page, walk->page_size, 0) ||
        load_u64(page) != visit->page || load_u16(page + 10) != (leaf ? PAGE_LEAF : PAGE_BRANCH) ||
        !read_nodes(walk, page, leaf, nodes))
        return false;
    g_autoptr(GPtrArray) bounds = list_bounds(visit, nodes);
    if (leaf)
        read_ahead(walk, nodes);
    for (unsigned index = 0; bounds != NULL && index < nodes->len; index++) {
        const struct node *node = &g_array_index(nodes, struct node, index);
        if (leaf && !check_value(walk, node, visit->tree))
            return false;
        if (leaf)
            continue;
        struct visit child = {node->number, visit->tree, visit->height - 1,
                              retain_bound(bounds->pdata[index]),
                              retain_bound(bounds->pdata[index + 1])};
        g_queue_push_head(&walk->visits, g_memdup2(&child, sizeof child));
    }
    return bounds != NULL;
}

static bool check_trees(struct walk *walk, const uint8_t *meta)
{
    g_autofree uint8_t *page = g_malloc(walk->page_size);
    bool sound = add_tree(walk, meta + META_TREES, TREE_OF_FREE_PAGES) &&
                 add_tree(walk, meta + META_TREES + TREE_SIZE, TREE_OF_TREES);
    while (sound && walk->visits.length > 0) {
        struct visit *visit = g_queue_pop_head(&walk->visits);
        sound = check_page(walk, visit, page);
        free_visit(visit);
    }
    g_queue_clear_full(&walk->visits, free_visit);
    return sound && walk->page_count - walk->claimed <= LOST_PAGE_ALLOWANCE;
}

static bool read_meta(const struct walk *walk, unsigned number, uint8_t meta[META_SIZE])
{
    return read_at(walk, number, meta, META_SIZE, 0) && load_u16(meta + 10) == PAGE_META &&
           load_u32(meta + PAGE_HEAD_SIZE) == MAGIC &&
           load_u32(meta + PAGE_HEAD_SIZE + 4) == DATA_FORMAT;
}

/* Commits take the two in turn. */
static const uint8_t *choose_meta(struct walk *walk, uint8_t metas[2][META_SIZE])
{
    if (!read_meta(walk, 0, metas[0]))
        return NULL;
    size_t size = load_u32(metas[0] + META_TREES);
    walk->page_size = size;
    if (size < LEAST_PAGE_SIZE || size > PAGE_SIZE_LIMIT || !read_meta(walk, 1, metas[1]) ||
        load_u32(metas[1] + META_TREES) != size)
        return NULL;
    uint64_t even = load_u64(metas[0] + META_TRANSACTION);
    uint64_t odd = load_u64(metas[1] + META_TRANSACTION);
    bool in_turn = even % 2 == 0 && (odd == even + 1 || odd + 1 == even || (even | odd) == 0);
    return in_turn ? metas[odd > even] : NULL;
}

const char *soundness_check(int descriptor)
{
    struct stat file;
    uint8_t metas[2][META_SIZE];
    struct walk walk = {.descriptor = descriptor};
    const uint8_t *meta = fstat(descriptor, &file) == 0 ? choose_meta(&walk, metas) : NULL;
    if (meta == NULL)
        return "its first pages are missing or wrong";
    walk.file_size = (uint64_t)file.st_size;
    walk.page_count = load_u64(meta + META_LAST_PAGE) + 1;
    /* Pages that were freed as soon as they were made may never have been written, and are listed
     * in the file at 8 bytes each. */
    if (walk.page_count < 2 || walk.page_count > walk.file_size / sizeof(uint64_t))
        return "its file is cut short";
    g_autofree uint8_t *claims = g_malloc0(walk.page_count / 8 + 1);
    walk.claims = claims;
    if (check_trees(&walk, meta))
        return NULL;
    return walk.page_count * walk.page_size > walk.file_size ? "its file is cut short"
                                                             : "one of its pages makes no sense";
}
