version: v2
lint:
  use:
    - STANDARD
    - COMMENT_ENUM
    - COMMENT_FIELD
    - COMMENT_MESSAGE
    - COMMENT_RPC
    - COMMENT_SERVICE
  ignore_only:
    FIELD_LOWER_SNAKE_CASE:
      - tiletune/v1/cube_tiling.proto
breaking:
  use:
    - FILE
