#include <unordered_map>

namespace ska {
template <class Key, class Value> using flat_hash_map = std::unordered_map<Key, Value>;
}
