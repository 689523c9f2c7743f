// Follows each codec's source, and makes a type of it for one `Element`.

struct Coder {
  using Value = Element;
  static constexpr u32 SHARED_BYTES = codec::SHARED_BYTES;

  static INLINE u32 encode(const Value* values, u32 count, const float* memory, u8* bytes,
                           u8* shared) {
    return codec::encode<Value>(values, count, memory, bytes, shared);
  }

  static INLINE bool decode(const u8* bytes, u32 len, float* memory, Value* values, u32 count,
                            u8* shared) {
    return codec::decode<Value>(bytes, len, memory, values, count, shared);
  }
};
