FROM e2bdev/base
WORKDIR /app
COPY numbers.txt .
RUN echo 12 >>numbers.txt
